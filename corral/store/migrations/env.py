"""Alembic's entry point. Corral's version table is apart from the app's."""

from alembic import context

if __name__ == "env_py":  # the name under which Alembic runs this file
    tables = context.config.attributes["tables"]
    context.configure(
        connection=context.config.attributes["connection"],
        version_table=f"{tables.prefix}version",
        version_table_schema=tables.schema,
    )
    context.run_migrations()
