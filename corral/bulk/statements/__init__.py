"""Statements: one UPDATE, DELETE or INSERT, applied to a range of keys at a time."""
