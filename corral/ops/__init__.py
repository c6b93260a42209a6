"""What the command line and the dashboard share: filters, steering, progress and health."""
