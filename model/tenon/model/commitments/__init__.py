"""Savings Plans and Reserved Instances, which are paid for whether they are used or not."""
