"""Holds debounce to its promises under concurrent starters, rollbacks and killed workers."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.orm import Session

from tests.activities.catalogue import app, reindex
from tests.shop import Base, Entry
from tests.support import on_both, on_postgres, until

PRODUCTS, STARTERS, KILLS = 4, 4, 2
SEED = int(os.environ.get("CORRAL_DEBOUNCE_SEED", "28"))


@pytest.fixture
def catalogue(corral, database):
    return corral(app, Base.metadata, database=database)


@contextlib.contextmanager
def editing(database):
    is_sqlite = database.startswith("sqlite")
    engine = create_engine(
        database, poolclass=NullPool, connect_args={"timeout": 90} if is_sqlite else {}
    )
    with Session(engine) as session:
        yield session


def edit(session, product, name):
    """On PostgreSQL, it fails if it must wait for a lock for as long as a slow starter has one."""
    if session.bind.dialect.name == "postgresql":
        session.execute(text("SET LOCAL lock_timeout = '100ms'"))
    session.add(Entry(text="edit", number=product, code=name))
    session.flush()
    return reindex.using(session=session).start(product, name)


def keep_editing(database, seed, stop):
    draw, committed, rolled_back = random.Random(seed), [], []
    with editing(database) as session:
        for number in itertools.takewhile(lambda _: not stop.is_set(), range(250)):
            product, name = draw.randrange(PRODUCTS), f"{seed}-{number}"
            run = edit(session, product, name)
            time.sleep(
                draw.choice([0, 0, 0.01, 0.15])
            )  # Some commit after younger ones are served.
            is_kept = draw.random() < 0.75
            session.commit() if is_kept else session.rollback()
            (committed if is_kept else rolled_back).append((run, name))
            time.sleep(draw.choice([0, 0.02, 0.05, 0.4]))
    return committed, rolled_back


@pytest.mark.long
@on_both
def test_every_committed_start_is_served_by_a_call_that_sees_it(catalogue, fleet, database):
    log, stop, draw = fleet.folder / "calls.log", threading.Event(), random.Random(SEED)
    log.touch()

    def lines():
        return [line.split() for line in log.read_text().splitlines()]

    def next_line():
        seen = len(lines())
        return until(lambda: [each for each in lines()[seen:] if each[0] == "begin"])[-1]

    fleet.worker(processes=2, CORRAL_APP="tests.activities.catalogue:app")
    with ThreadPoolExecutor(STARTERS) as pool:
        seeds = range(SEED * STARTERS, (SEED + 1) * STARTERS)
        starters = [pool.submit(keep_editing, database, seed, stop) for seed in seeds]
        try:
            for _ in range(KILLS):
                for _ in range(draw.randrange(5, 15)):
                    pid = next_line()[2]
                os.kill(int(pid), signal.SIGKILL)
                with log.open("a") as file:
                    file.write(f"killed - {pid}\n")
            next_line()
        finally:
            stop.set()
    committed, rolled_back = (
        [*itertools.chain(*its)] for its in zip(*(s.result() for s in starters), strict=True)
    )

    results = [run.result(120) for run, _ in committed]
    assert all(name in seen[1:] for (_, name), seen in zip(committed, results, strict=True))
    assert rolled_back
    assert {name for _, name in rolled_back}.isdisjoint(itertools.chain(*results))
    servers = {
        run.id for (run, name), seen in zip(committed, results, strict=True) if seen[0] == name
    }
    assert sorted(catalogue.scalars("SELECT code FROM entry WHERE text = 'call'")) == sorted(
        servers
    )
    assert len(servers) < len(committed)

    under_way = {}
    for what, product, pid in lines():
        if what == "begin":
            assert under_way.setdefault(product, pid) is pid, f"two calls for {product} overlap"
        else:
            gone = [
                each for each, its in under_way.items() if its == pid and product in (each, "-")
            ]
            for each in gone:
                del under_way[each]


@on_postgres
def test_no_starter_waits_for_another_and_no_call_for_a_starter(
    catalogue, database, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with editing(database) as slow, editing(database) as quick:
        first = edit(quick, 1, "first")
        quick.commit()
        late = edit(slow, 1, "late")
        second = edit(quick, 1, "second")
        quick.commit()
        catalogue.finish(first)
        assert first.result() == second.result()
        assert sorted(first.result()) == ["first", "second", "second"]
        slow.commit()
        assert "late" in late.result(60)[1:]
