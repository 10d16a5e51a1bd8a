"""From the SQS queue to interruptions that stay until they are acknowledged."""
