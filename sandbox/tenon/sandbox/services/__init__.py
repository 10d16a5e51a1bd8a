"""The services beside EC2 that launching and watching nodes needs."""
