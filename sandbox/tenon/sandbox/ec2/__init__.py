"""EC2, where moto is too lenient or too slow to stand in for it."""
