"""AWS's wire protocols: decoding requests, routing them and encoding responses."""
