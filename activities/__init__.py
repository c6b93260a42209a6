"""Temporal activities: every call of a handler, and every change that a worker makes."""
