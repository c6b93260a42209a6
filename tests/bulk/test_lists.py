"""What a run goes over, and that its list is fixed."""

import asyncio
import uuid
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel
from sqlalchemy import ForeignKey, delete, select, update
from sqlalchemy.orm import DeclarativeBase, Mapped, joinedload, mapped_column, relationship

from corral import InvalidInput
from tests.shop import Account, Entry, balances, numbers, open_accounts, texts
from tests.support import on_both

either_way = pytest.mark.parametrize("database_only", [False, True])


class Keyed(DeclarativeBase):
    rank: Mapped[int] = mapped_column(default=0)
    visits: Mapped[int] = mapped_column(default=0)


class ByUuid(Keyed):
    __tablename__ = "by_uuid"
    id: Mapped[uuid.UUID] = mapped_column(primary_key=True)


class ByText(Keyed):
    __tablename__ = "by_text"
    id: Mapped[str] = mapped_column(primary_key=True)


class ByPair(Keyed):
    __tablename__ = "by_pair"
    day: Mapped[date] = mapped_column(primary_key=True)
    place: Mapped[int] = mapped_column(primary_key=True)


class Parent(Keyed):
    __tablename__ = "parent"
    id: Mapped[int] = mapped_column(primary_key=True)
    children: Mapped[list["Child"]] = relationship()


class Child(Keyed):
    __tablename__ = "child"
    id: Mapped[int] = mapped_column(primary_key=True)
    parent_id: Mapped[int] = mapped_column(ForeignKey("parent.id"))


@pytest.mark.long
@on_both
@either_way
def test_rows_that_leave_the_select_are_each_handled_once(app, kit, database_only):
    @app.bulk(over=select(Account).where(~Account.done), database_only=database_only)
    def mark(ctx, account):
        account.done = True
        account.balance += 1
        if account.id == 500:
            ctx.session.execute(delete(Account).where(Account.id == 1))

    open_accounts(kit, 1000)
    info = kit.run(mark)
    assert (info.total, info.done, info.skipped) == (1000, 1000, 0)
    assert balances(kit) == [1] * 999


@pytest.mark.long
@on_both
@either_way
def test_ties_and_any_key_drop_and_double_nothing(app, kit, database_only):
    Keyed.metadata.create_all(kit.engine)
    kit.add(*(ByUuid(id=uuid.UUID(int=n * 7919), rank=n % 3) for n in range(150)))
    kit.add(*(ByText(id=f"o'{n}\"\\é{{,}}", rank=n % 3) for n in range(150)))
    kit.add(*(ByPair(day=date(2027, 1, 1 + n % 5), place=n // 5) for n in range(150)))

    def visit(ctx, row):
        row.visits += 1

    for model in (ByUuid, ByText, ByPair):
        over = select(model).order_by(model.rank)
        kit.run(app.bulk(name=model.__name__, over=over, database_only=database_only)(visit))
        assert kit.scalars(select(model.visits)) == [1] * 150


@on_both
def test_a_join_gives_each_row_once_in_its_order_and_limit(app, kit):
    Keyed.metadata.create_all(kit.engine)
    kit.add(*(Parent(id=n, children=[Child(rank=n), Child(rank=n)]) for n in range(1, 6)))
    over = select(Parent).join(Parent.children).order_by(Child.rank.desc()).limit(6)

    @app.bulk(over=over.options(joinedload(Parent.children)), in_order=True, database_only=True)
    def visit(ctx, parent):
        ctx.session.add(Entry(number=parent.id, text=f"{ctx.iteration}/{ctx.total}"))
        assert len(parent.children) == 2

    kit.run(visit)
    assert (numbers(kit), texts(kit)) == ([5, 4, 3], ["1/3", "2/3", "3/3"])


@on_both
@either_way
@pytest.mark.parametrize(("recheck", "expected"), [(True, [1, 1, 1, 0]), (False, [1, 1, 1, 1])])
def test_rows_are_loaded_fresh_and_later_ones_stay_out(app, kit, database_only, recheck, expected):
    over = select(Account).where(~Account.done).order_by(Account.id)

    @app.bulk(over=over, in_order=True, recheck=recheck, database_only=database_only)
    def add(ctx, account):
        account.balance += 1
        if account.id == 3:
            ctx.session.execute(update(Account).where(Account.id == 4).values(done=True))
            ctx.session.execute(delete(Account).where(Account.id == 5))
            ctx.session.add(Account(id=6))

    open_accounts(kit, 5)
    info = kit.run(add)
    assert balances(kit) == [*expected, 0]
    assert (info.total, info.skipped) == (5, 1 + recheck)


def test_over_may_be_a_function_of_the_arguments(app, kit):
    @app.bulk(over=lambda above: select(Account).where(Account.id > above))
    def rows(ctx, account, above: int, amount: int = 5):
        account.balance += amount

    @app.bulk(over=lambda count: (Decimal(n) / 2 for n in range(count)), in_order=True)
    def values(ctx, value: Decimal, count: int):
        ctx.session.add(Entry(text=repr(value)))

    open_accounts(kit, 3)
    kit.run(rows, above=1)
    kit.run(values, count=2)
    assert (balances(kit), texts(kit)) == ([0, 5, 5], ["Decimal('0')", "Decimal('0.5')"])


def test_an_over_function_that_raises_fails_the_run_until_it_is_mended(app, kit):
    source = {}

    @app.bulk(over=lambda: source["items"])
    def note(ctx, number: int):
        ctx.session.add(Entry(number=number))

    run = note.start()
    assert kit.finish(run, expect="failed").error == "KeyError: 'items'"
    source["items"] = [7]
    run.retry()
    kit.finish(run)
    assert numbers(kit) == [7]


@on_both
@either_way
def test_keys_and_instances_given_at_start_become_rows(app, kit, database_only):
    @app.bulk(over=select(Account).where(Account.id == 0), database_only=database_only)
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 4)
    info = kit.run(add.using(over=[1, "2", 2, 99, *kit.scalars(select(Account).filter_by(id=4))]))
    assert (balances(kit), info.skipped) == ([1, 2, 0, 1], 1)


class Payment(BaseModel):
    due: date
    memo: str


@on_both
def test_a_5_mb_list_is_copied_at_start(app, kit):
    @app.bulk(database_only=True)
    def note(ctx, payment: Payment):
        ctx.session.add(Entry(number=payment.due.day + len(payment.memo)))

    items = [Payment(due=date(2027, 1, 2), memo="x" * 1000) for _ in range(5000)]
    run = note.using(over=items).start()
    items.clear()
    kit.finish(run)
    assert numbers(kit) == [1002] * 5000


def test_a_bad_item_refuses_the_whole_list(app, kit):
    @app.bulk
    def note(ctx, number: int): ...

    with pytest.raises(InvalidInput, match="Item 1501 of note is not valid"):
        note.using(over=[*range(1500), "many"]).start()
    assert app.list_runs() == []


@on_both
def test_a_bad_row_of_a_file_fails_alone_with_its_line(app, kit, tmp_path):
    @app.bulk(database_only=True)
    def note(ctx, payment: Payment):
        ctx.session.add(Entry(text=payment.memo))

    path = tmp_path / "payments.csv"
    path.write_text("Due;Memo\n2027-01-02;one\nsoon\0;two\n31.01.2027;three")
    run = note.using(over=path).start()
    kit.finish(run, expect="failed")
    assert sorted(texts(kit)) == ["one", "three"]
    assert [(each.line, "due" in each.error.lower()) for each in run.failures()] == [(3, True)]


@pytest.mark.parametrize("content", ["ID,note\n1,x\n3,y\n", "1\n3\n"])
def test_a_file_may_list_primary_keys(app, kit, tmp_path, content):
    @app.bulk
    def add(ctx, account: Account):
        account.balance += 1

    open_accounts(kit, 3)
    (tmp_path / "ids.csv").write_text(content)
    kit.run(add.using(over=tmp_path / "ids.csv"))
    assert balances(kit) == [1, 0, 1]


@on_both
@either_way
def test_kept_results_come_in_the_lists_order_each_once(app, kit, database_only):
    broken = {7}

    @app.bulk(
        over=select(Account).order_by(Account.id.desc()),
        keep_results=True,
        database_only=database_only,
    )
    def half(ctx, account) -> Decimal:
        assert account.id not in broken
        return Decimal(account.id) / 2

    open_accounts(kit, 60)
    run = half.start()
    kit.finish(run, expect="failed")
    assert [item for item, _ in run.results()] == [n for n in range(60, 0, -1) if n != 7]
    broken.clear()
    run.retry()
    kit.finish(run)
    assert list(run.results()) == [(n, Decimal(n) / 2) for n in range(60, 0, -1)]

    async def streamed():
        return [each async for each in run.results_async()]

    assert asyncio.run(streamed()) == list(run.results())
