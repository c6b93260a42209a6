"""What users import and call: the app, its tasks, its queues and its runs."""
