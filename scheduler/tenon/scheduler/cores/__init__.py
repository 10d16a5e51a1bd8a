"""What the autoscaler that is in use would launch, which is less than the pools allow."""
