"""All that touches the private names of SQLAlchemy or psycopg. tests/db/ checks that they hold."""
