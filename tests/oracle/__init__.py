"""Compares bulk runs of generated programs with a plain loop that has a session for each item."""
