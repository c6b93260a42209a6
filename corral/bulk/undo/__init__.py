"""Undo: recording old values, tracing them to items, and taking them back."""
