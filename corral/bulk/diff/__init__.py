"""Every row that a dry or undoable run has changed, read from the records in `old_values`."""
