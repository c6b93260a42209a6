import asyncio

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from corral import InvalidInput
from tests.shop import Entry, numbers
from tests.support import on_both


@pytest.fixture
def note(app):
    @app.queue("jobs", key="key").task
    def note(ctx, number: int, key: str = "one") -> int:
        ctx.session.add(Entry(number=number))
        return -number

    return note


@on_both
def test_the_runs_come_back_and_are_done_in_the_order_given(app, kit, note):
    runs = note.start_many({"number": n} for n in range(30))
    kit.settle()
    assert (numbers(kit), [run.result() for run in runs[:3]]) == (list(range(30)), [0, -1, -2])
    assert note.start_many([]) == []


@on_both
@pytest.mark.parametrize(
    ("bad", "said"),
    [({"number": "many"}, "number"), ({"nubmer": 1}, "nubmer"), (7, "dictionary")],
)
def test_one_bad_element_names_its_place_and_stores_nothing(app, kit, note, bad, said):
    with Session(kit.engine) as session, session.begin():
        many = [*({"number": n} for n in range(1200)), bad]
        with pytest.raises(InvalidInput, match=f"Element 1,201 .*{said}"):
            note.using(session=session).start_many(many)
    assert app.list_runs() == []


def test_a_lone_dictionary_is_refused(app, kit, note):
    with pytest.raises(InvalidInput, match="iterable of dictionaries"):
        note.start_many({"number": 1})


@on_both
def test_they_are_part_of_the_callers_transaction(app, kit, note):
    app.list_runs()
    with Session(kit.engine) as session:
        note.using(session=session).start_many({"number": n} for n in range(1500))
        session.rollback()
        note.using(session=session, after=3600).start_many([{"number": 1}, {"number": 2}])
        session.commit()
    assert [(run.args, run.status) for run in app.list_runs()] == [
        ({"number": 2}, "pending"),
        ({"number": 1}, "pending"),
    ]
    assert (kit.settle() is not None, numbers(kit)) == (True, [])


@on_both
def test_a_second_call_with_the_dedupe_key_gives_the_same_runs(app, kit, note):
    once, many = note.using(dedupe_key="import 7"), [{"number": 1}, {"number": 2}]
    first = [run.id for run in once.start_many(many)]
    assert [run.id for run in once.start_many(many)] == first
    with pytest.raises(InvalidInput, match="other arguments"):
        once.start_many(many[::-1])
    assert len(app.list_runs()) == 2


def test_the_async_version_joins_an_async_session(app, kit, note, database):
    async def start():
        engine = create_async_engine(database.replace("sqlite:", "sqlite+aiosqlite:"))
        async with AsyncSession(engine) as session, session.begin():
            await note.using(session=session).start_many_async([{"number": 1}, {"number": 2}])
        await engine.dispose()

    asyncio.run(start())
    kit.settle()
    assert numbers(kit) == [1, 2]
