"""Plain access to a test's tables, to make them and to see exactly what they hold."""

from sqlalchemy import create_engine, event, inspect, text


def engine_for(url):
    engine = create_engine(url)
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    return engine


def run_sql(connection, sql):
    return connection.execute(text(sql.replace(":", "\\:")))


def dump(connection):
    """Every row of the app's tables, exactly as it is stored. On SQLite, in its order too."""
    found = {}
    for name in inspect(connection).get_table_names():
        if connection.dialect.name == "postgresql":
            rows = run_sql(connection, f'SELECT ROW(t.*)::text FROM "{name}" AS t').scalars()
            found[name] = sorted(rows)
        elif not name.startswith("corral_"):
            rows = run_sql(connection, f'SELECT * FROM "{name}" NOT INDEXED')
            found[name] = [repr(row) for row in rows]
    return found


def unordered(dumped):
    return {name: sorted(rows) for name, rows in dumped.items()}
