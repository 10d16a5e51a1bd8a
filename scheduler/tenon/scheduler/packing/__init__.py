"""Buys the cheapest nodes it can find for pods whose domains are decided."""
