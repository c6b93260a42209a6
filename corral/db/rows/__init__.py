"""The app's own rows, as statements, dry runs and undo see them on any database."""
