"""The one way to run a handler: admission, transaction, session and timeouts."""
