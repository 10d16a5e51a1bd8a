"""What EC2 offers, and at what price."""
