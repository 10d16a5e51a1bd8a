"""Checks of an AWS account. None of them changes anything in it."""
