"""An app on tables that each test makes in SQL, with ways to change them and take that back."""

import pytest
from sqlalchemy import MetaData, Table, text

from tests.bulk.worlds import dump, engine_for, run_sql


class Workshop:
    def __init__(self, app, kit, engine):
        self.app, self.kit, self.engine = app, kit, engine
        self.on_postgres = engine.name == "postgresql"
        self._work = []

        @app.statement(undoable=True)
        def statement(number: int):
            return self._work[number]

        @app.bulk(undoable=True, database_only=True)
        def handler(ctx, item: int, number: int):
            self._work[number](ctx.session, item)

        self._statement, self._handler = statement, handler

    def sql(self, *statements):
        """Commits `statements`, and gives the rows of the last."""
        with self.engine.begin() as connection:
            for each in statements:
                found = run_sql(connection, each)
            return [tuple(row) for row in found] if found.returns_rows else None

    def table(self, name):
        return Table(name, MetaData(), autoload_with=self.engine)

    def trigger(self, when, table, body):
        """A row trigger, whose `body` both databases understand."""
        name = f"{when.replace(' ', '_')}_{table}"
        if not self.on_postgres:
            return self.sql(f"CREATE TRIGGER {name} {when} ON {table} BEGIN {body}; END")
        return self.sql(
            f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN {body}; RETURN coalesce(new, old); END $$""",
            f"CREATE TRIGGER {name} {when} ON {table} FOR EACH ROW EXECUTE FUNCTION {name}()",
        )

    def work_as(self, role):
        """Has all runs take a role, which need have no right to Corral's tables."""

        @self.app.around
        def as_the_role(work):
            work.session.execute(text(f"SET LOCAL ROLE {role}"))
            yield

    def dump(self):
        with self.engine.connect() as connection:
            return dump(connection)

    def start(self, statement, **options):
        self._work.append(statement)
        return self._statement.using(**options).start(len(self._work) - 1)

    def apply(self, statement, expect="complete", **options):
        return self.finish(self.start(statement, **options), expect)

    def handle(self, work, items=(1,), expect="complete", **options):
        """Runs `work(session, item)` as a bulk handler."""
        self._work.append(work)
        run = self._handler.using(over=list(items), **options).start(len(self._work) - 1)
        return self.finish(run, expect)

    def undo(self, run, expect="complete", **options):
        return self.finish(run.undo(**options), expect)

    def finish(self, run, expect):
        if expect:
            self.kit.finish(run, expect)
        else:
            self.kit.work()
            run.wait(self.kit.patience)
        return run


@pytest.fixture
def shop(app, corral, database):
    engine = engine_for(database)
    yield Workshop(app, corral(app, None, database=engine), engine)
    engine.dispose()


def errors(run):
    return {str(each.item): each.error for each in run.failures()}


def numbered(count):
    """A FROM item with the column n, from 1 to `count`."""
    series = f"SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {count}"
    return f"(WITH RECURSIVE series(n) AS ({series}) SELECT n FROM series) AS numbers"
