"""What every gRPC service shares: the listener, admission, and errors as statuses."""
