"""The shop, with the means to give it triggers and hooks."""

import pytest
from sqlalchemy import create_engine, event, select
from sqlalchemy.orm import sessionmaker

from corral import App
from tests.shop import Account, Base, open_accounts

ROWS = 300
AUDIT = "INSERT INTO entry (number, text) VALUES (new.id, '')"


@pytest.fixture
def hooked(database, corral):
    sessions = sessionmaker(create_engine(database))
    kit = corral(App(), Base.metadata, database=sessions)
    kit.sessions = sessions
    yield kit
    kit.engine.dispose()


@pytest.fixture
def stocked(hooked):
    open_accounts(hooked, ROWS)
    return hooked


def execute(kit, *statements):
    with kit.session() as session:
        for each in statements:
            session.connection().exec_driver_sql(each)


def add_trigger(kit, name, body, when="true"):
    head = f"CREATE TRIGGER {name} AFTER UPDATE OF balance ON account FOR EACH ROW WHEN ({when})"
    if kit.engine.name == "sqlite":
        return execute(kit, f"{head} BEGIN {body}; END")
    function = f"{name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN NULL; END$$"
    execute(kit, f"CREATE FUNCTION {function}", f"{head} EXECUTE FUNCTION {name}()")


def add_flush_hook(kit):
    @event.listens_for(kit.sessions, "before_flush")
    def touch(session, *_):
        for account in session.dirty:
            account.done = len(session.dirty) == 1


def adding(kit, **options):
    options = {"over": select(Account), "database_only": True, "concurrency": 1} | options

    @kit.app.bulk(**options)
    def add(ctx, account: Account):
        account.balance += 1

    return add
