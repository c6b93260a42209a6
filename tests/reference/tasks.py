"""The app's Corral tasks: at least one of each kind."""

import functools
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

from sqlalchemy import Date, Update, cast, func, literal, select, text, update
from sqlalchemy.ext.asyncio import async_sessionmaker

from corral import App, AsyncContext, Context, Flow, Next, Work
from tests.reference.models import Member, Project, Ticket, Usage

tenant: ContextVar[str] = ContextVar("tenant")


def _awaiting(handler):
    """The `async def` that does what a plain handler does, through its `AsyncSession`."""

    handler.__annotations__["ctx"] = AsyncContext

    @functools.wraps(handler)
    async def awaiting(ctx, *args, **kwargs):
        def call(session):
            plain = SimpleNamespace(session=session, scheduled_at=ctx.scheduled_at)
            return handler(plain, *args, **kwargs)

        return await ctx.session.run_sync(call)

    return awaiting


def _set_tenant(work: Work) -> Iterator[None]:
    work.session.execute(text("SELECT set_config('app.tenant', :t, true)"), {"t": tenant.get()})
    yield


def build(sessions) -> tuple[App, SimpleNamespace]:
    """The app, and its tasks by name. On an async sessionmaker, the handlers are async."""
    app = App(sessions, tenant=tenant)
    app.around(_set_tenant)
    handler = _awaiting if isinstance(sessions, async_sessionmaker) else lambda plain: plain
    tasks = [*_bulk(app, handler), *_statements(app), *_single(app, handler)]
    named = SimpleNamespace(**{task.name: task for task in tasks})
    named.onboard = _flow(app, named)
    return app, named


def _bulk(app, handler):
    @app.bulk(over=select(Ticket).where(Ticket.status == "open"), database_only=True)
    @handler
    def reestimate(ctx: Context, ticket: Ticket, rate: Decimal) -> None:
        ticket.fields = {**ticket.fields, "was": str(ticket.estimate)}
        ticket.labels = [*ticket.labels, "reestimated"]
        ticket.estimate *= 1 + rate

    @app.bulk(over=lambda label: select(Ticket).where(Ticket.labels.contains([label])))
    @handler
    def close(ctx: Context, ticket: Ticket, label: str) -> None:
        ticket.status = "closed"

    @app.bulk(over=select(Member), database_only=True)
    @handler
    def top_up(ctx: Context, member: Member, amount: Decimal) -> None:
        member.credit += amount

    @app.bulk(keep_results=True)
    @handler
    def file(ctx: Context, title: str, project_id: UUID) -> UUID:
        ctx.session.add(ticket := Ticket(project_id=project_id, title=title))
        ctx.session.flush()
        return ticket.id

    @app.bulk(over=select(Ticket), batch=3, database_only=True, keep_results=True)
    @handler
    def tag(ctx: Context, tickets: list[Ticket], label: str) -> list[int]:
        for ticket in tickets:
            ticket.labels = [*ticket.labels, label]
        return [len(tickets)] * len(tickets)

    @app.bulk(over=select(Member), batch=2)
    @handler
    def top_up_lists(ctx: Context, members: list[Member], amount: Decimal) -> None:
        for member in members:
            member.credit += amount

    return reestimate, close, top_up, file, tag, top_up_lists


def _statements(app):
    @app.statement
    def scale_usage(factor: int) -> Update:
        return update(Usage).values(quantity=Usage.quantity * factor)

    @app.statement
    def move(source: UUID, target: UUID) -> Update:
        changes = {"project_id": target, "version": Ticket.version + 1}
        return update(Ticket).where(Ticket.project_id == source).values(changes)

    return scale_usage, move


def _single(app, handler):
    @app.chain
    @handler
    def escalate(ctx: Context, ticket_id: UUID) -> Next | UUID:
        """Labels a ticket and then each of its ancestors. Gives the last of them."""
        ticket = ctx.session.get_one(Ticket, ticket_id)
        ticket.labels = [*ticket.labels, "urgent"]
        return escalate.next(ticket.parent_id) if ticket.parent_id else ticket.id

    @app.queue("wallet", key="user_id").task
    @handler
    def spend(ctx: Context, user_id: UUID, amount: Decimal) -> Decimal:
        member = ctx.session.get_one(Member, (UUID(tenant.get()), user_id))
        member.credit -= amount
        return member.credit

    @app.action
    @handler
    def swap(ctx: Context, first: UUID, second: UUID) -> None:
        one, other = (ctx.session.get_one(Project, each) for each in (first, second))
        one.position, other.position = other.position, one.position

    @app.action
    @handler
    def meter(ctx: Context, name: str, at: datetime) -> date:
        """Counts one use on the day that `at` has in the connection's time zone."""
        day = ctx.session.scalar(select(cast(literal(at), Date)))
        ctx.session.add(Usage(day=day, meter=name, quantity=1))
        return day

    @app.action
    @handler
    def count_tickets(ctx: Context) -> None:
        at, live = ctx.scheduled_at, ctx.session.scalar(select(func.count(Ticket.id)))
        ctx.session.add(Usage(day=at.date(), meter=f"tickets at {at:%T}", quantity=live))

    @app.action
    @handler
    def join(ctx: Context, user_id: UUID) -> None:
        ctx.session.add(Member(user_id=user_id, credit=0))

    @app.action
    @handler
    def assign(ctx: Context, ticket_id: UUID, user_id: UUID) -> None:
        ctx.session.get_one(Ticket, ticket_id).assignee_id = user_id

    return escalate, spend, swap, meter, count_tickets, join, assign


def _flow(app, tasks):
    @app.flow
    async def onboard(flow: Flow, user_id: UUID) -> UUID:
        """Adds a member, gives every member credit, and waits to be told a first ticket."""
        flow.do(tasks.join, user_id)
        await flow.result(flow.start(tasks.top_up, Decimal(1)))
        ticket_id = await flow.wait_for("ticket", UUID)
        flow.do(tasks.assign, ticket_id, user_id)
        return ticket_id

    return onboard
