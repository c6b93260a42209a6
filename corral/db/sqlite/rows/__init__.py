"""What corral.db.rows describes, on SQLite."""
