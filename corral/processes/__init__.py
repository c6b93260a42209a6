"""Worker processes: loading the app, logging, and the supervisor that keeps them running."""
