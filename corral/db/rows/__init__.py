"""What statements, dry runs and undo need of the app's tables. Each database implements it."""
