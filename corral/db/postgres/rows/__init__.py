"""What corral.db.rows describes, on PostgreSQL."""
