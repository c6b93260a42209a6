"""Connections to the app's database, and all that differs between SQLite and PostgreSQL."""
