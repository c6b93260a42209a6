import pytest
from sqlalchemy import ForeignKey, create_engine, event, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import InvalidInput, RunInfo
from tests.shop import Account, Entry, balances, open_accounts, texts
from tests.support import on_both


@on_both
def test_it_reports_changes_and_failures_and_keeps_and_starts_nothing(app, kit):
    @app.action
    def report(ctx, info: RunInfo | None = None):
        ctx.session.add(Entry(text="started"))

    @app.bulk(over=select(Account), database_only=True, on_finish=report)
    def tidy(ctx, account):
        assert account.id != 7
        if account.id <= 10:
            ctx.session.delete(account)
            return
        account.balance += 5
        if account.id > 97:
            ctx.session.execute(text("INSERT INTO entry (text, number) VALUES ('raw', 0)"))
            ctx.session.commit()
            report.start()

    open_accounts(kit, 100, balance=1)
    info = kit.finish(tidy.using(dry_run=True).start(), expect="failed")
    counts = {name: (c.inserted, c.changed, c.deleted) for name, c in info.changes.items()}
    assert counts == {"account": (0, 90, 9), "entry": (3, 0, 0)}
    sides = {"deleted": (1, None), "changed": (1, 6)}
    assert len(info.changes["account"].sample) == 5
    for row in info.changes["account"].sample:
        assert (row["before"]["balance"], row["after"].get("balance")) == sides[row["change"]]
    assert (balances(kit), texts(kit), info.failed) == ([1] * 100, [], 1)
    assert [run.task for run in app.list_runs()] == ["tidy"]


class Deferring(DeclarativeBase):
    pass


class Node(Deferring):
    __tablename__ = "node"
    id: Mapped[int] = mapped_column(primary_key=True)
    up: Mapped[int] = mapped_column(ForeignKey("node.id", deferrable=True, initially="DEFERRED"))


@on_both
@pytest.mark.parametrize("dry_run", [True, False])
def test_it_finds_what_a_real_run_would_at_commit(app, corral, database, dry_run):
    engine = create_engine(database)
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))

    @app.bulk(over=range(1, 40), database_only=True, dry_run=dry_run)
    def link(ctx, number: int):
        ctx.session.add(Node(id=number, up=999 if number == 25 else number))

    kit = corral(app, Deferring.metadata, database=engine)
    run = link.start()
    kit.finish(run, expect="failed")
    assert [each.item for each in run.failures()] == [25]
    assert len(kit.scalars(select(Node.id))) == (0 if dry_run else 38)
    engine.dispose()


def test_it_needs_the_authors_word(app, kit):
    @app.bulk(over=[1])
    def mail(ctx, number: int): ...

    with pytest.raises(InvalidInput, match="database_only=True"):
        mail.using(dry_run=True)
