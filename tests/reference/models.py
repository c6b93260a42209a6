"""The app's mapping of schema.sql, and its session, which hides deleted tickets."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

from sqlalchemy import DateTime, Enum, FetchedValue, ForeignKey, Text, event
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    ORMExecuteState,
    Session,
    mapped_column,
    with_loader_criteria,
)

BY_THE_SERVER = FetchedValue()
GeneratedKey = Annotated[UUID, mapped_column(primary_key=True, server_default=BY_THE_SERVER)]


class Base(DeclarativeBase):
    pass


class Project(Base):
    __tablename__ = "project"
    id: Mapped[GeneratedKey]
    tenant_id: Mapped[UUID] = mapped_column(server_default=BY_THE_SERVER)
    name: Mapped[str]
    position: Mapped[int]
    open_tickets: Mapped[int] = mapped_column(server_default=BY_THE_SERVER)


class Member(Base):
    __tablename__ = "member"
    tenant_id: Mapped[GeneratedKey]
    user_id: Mapped[UUID] = mapped_column(primary_key=True)
    credit: Mapped[Decimal]


class Ticket(Base):
    __tablename__ = "ticket"
    id: Mapped[GeneratedKey]
    tenant_id: Mapped[UUID] = mapped_column(server_default=BY_THE_SERVER)
    project_id: Mapped[UUID] = mapped_column(ForeignKey("project.id"))
    parent_id: Mapped[UUID | None] = mapped_column(ForeignKey("ticket.id"))
    assignee_id: Mapped[UUID | None]
    title: Mapped[str]
    status: Mapped[str] = mapped_column(Enum("open", "closed", name="status"), default="open")
    estimate: Mapped[Decimal] = mapped_column(default=0)
    labels: Mapped[list[str]] = mapped_column(ARRAY(Text), default=list)
    fields: Mapped[dict[str, Any]] = mapped_column(JSONB, default=dict)
    version: Mapped[int] = mapped_column()
    updated_at: Mapped[datetime] = mapped_column(
        DateTime(timezone=True), server_default=BY_THE_SERVER, server_onupdate=BY_THE_SERVER
    )
    deleted_at: Mapped[datetime | None] = mapped_column(DateTime(timezone=True))

    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012 (SQLAlchemy's own form)


class Usage(Base):
    __tablename__ = "usage"
    tenant_id: Mapped[GeneratedKey]
    day: Mapped[date] = mapped_column(primary_key=True)
    meter: Mapped[str] = mapped_column(primary_key=True)
    quantity: Mapped[int]


class TrackerSession(Session):
    pass


@event.listens_for(TrackerSession, "do_orm_execute")
def hide_deleted(state: ORMExecuteState) -> None:
    if not (state.is_column_load or state.is_relationship_load or state.is_insert):
        live = with_loader_criteria(Ticket, Ticket.deleted_at.is_(None), include_aliases=True)
        state.statement = state.statement.options(live)
