"""Keeps runs of every kind under way. What it has started, it learns from the database."""

import contextlib
import itertools

from sqlalchemy import update

from corral import WrongState
from tests.chaos import app as tasks
from tests.chaos.ledger import Intent, Undone

_LINES = 5
_ROLLED_BACK = 0.2
_MOST_SWEEPS = 6  # more would take every slot, and starve the other kinds
_MOST_LIVE = {
    "pay_each": 1,
    "pay_together": 1,
    "pay_in_order": 1,
    "instalment": 2,
    "escrow": 3,
    "post": 40,
}


class Workload:
    """One thread uses it, so the order of the intents is the order of the starts."""

    def __init__(self, rig, dice):
        self._rig, self._dice = rig, dice
        self._turns = itertools.cycle(_MOST_LIVE)

    def owed(self):
        """The effects of all committed starts."""
        return self._rig.rows("SELECT coalesce(sum(size), 0) FROM intent")[0][0]

    def add_volume(self, most):
        """Starts a sweep of up to `most` accounts. Sweeps overlap, and so conflict, at times."""
        if self._live("sweep") >= _MOST_SWEEPS:
            return
        size = min(most, self._rig.accounts // 8)
        first = self._dice.randint(1, self._rig.accounts - size + 1)
        with self._transaction() as (session, started):
            started.append(tasks.start(session, tasks.sweep, size, first=first, size=size))

    def add_variety(self):
        """Starts the next kind of run, unless enough of that kind are under way."""
        name = next(self._turns)
        if self._live(name) < _MOST_LIVE[name]:
            with self._transaction() as (session, started):
                started += self._start(session, name)

    def send_message(self):
        """Sends one flow its next message, whether or not it waits for it yet."""
        owed = self._rig.rows(
            """SELECT id, sent FROM {corral}runs JOIN intent ON run_id = id
               WHERE task = 'escrow' AND stage IS NOT NULL AND sent < :all ORDER BY intent.seq""",
            all=len(tasks.ESCROW_MESSAGES),
        )
        if not owed:
            return
        run_id, sent = self._dice.choice(owed)
        with contextlib.suppress(WrongState), self._transaction() as (session, _):
            run = tasks.app.get_run(run_id)
            run.send("position", tasks.ESCROW_MESSAGES[sent], session=session)
            session.execute(update(Intent).filter_by(run_id=run_id).values(sent=sent + 1))

    def _live(self, name):
        live = "SELECT count(*) FROM {corral}runs WHERE stage IS NOT NULL AND task = :name"
        return self._rig.rows(live, name=name)[0][0]

    def _start(self, session, name):
        dice, task = self._dice, getattr(tasks, name)
        size = dice.randint(20, 60)
        if name == "post":
            jobs = dice.choices([task, tasks.post_and_report], [5, 1], k=dice.randint(2, 8))
            return [
                tasks.start(session, job, 1, line=f"till {dice.randrange(_LINES)}") for job in jobs
            ]
        if name == "escrow":
            return [tasks.start(session, task, tasks.ESCROW_ACTIONS)]
        if name == "instalment":
            return [tasks.start(session, task, size, position=1, size=size)]
        return [tasks.start(session, task.using(over=range(1, size + 1)), size)]

    @contextlib.contextmanager
    def _transaction(self):
        """Gives a session and a list for the runs started in it. Some are rolled back."""
        started = []
        with self._rig.sessions() as session:
            yield session, started
            if self._dice.random() < _ROLLED_BACK:
                session.rollback()
                session.add_all(Undone(run_id=run.id) for run in started)
            session.commit()
