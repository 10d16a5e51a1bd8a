"""`tenon adopt`: plans that move running nodes from one owner to another."""
