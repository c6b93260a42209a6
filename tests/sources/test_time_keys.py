"""Rows whose key is a time are told apart in the hour that a clock change repeats."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import DateTime, NullPool, create_engine, select, true
from sqlalchemy.orm import DeclarativeBase, Mapped, aliased, mapped_column

from tests.support import on_postgres

# In New York, the second and the third are both 01:30.
TIMES = [datetime(2026, 11, 1, 4, 30, tzinfo=UTC) + timedelta(hours=n) for n in range(4)]


class Base(DeclarativeBase):
    pass


class Reading(Base):
    __tablename__ = "reading"
    at: Mapped[datetime] = mapped_column(DateTime(timezone=True), primary_key=True)
    visits: Mapped[int] = mapped_column(default=0)


IN_ORDER, OTHER = select(Reading).order_by(Reading.at), aliased(Reading)


@on_postgres
@pytest.mark.parametrize(
    ("query", "visits"),
    [
        (select(Reading), [1, 1, 1, 1]),
        (IN_ORDER.limit(9), [1, 1, 1, 1]),
        (IN_ORDER.limit(2), [1, 1, 0, 0]),
        (IN_ORDER.join(OTHER, true()).where(Reading.at >= TIMES[2]), [0, 0, 1, 1]),
    ],
    ids=["keys", "objects", "up to the first", "repeats from the second"],
)
def test_each_row_is_handled_once(app, corral, database, query, visits):
    zone = {"options": "-c timezone=America/New_York"}
    engine = create_engine(database, poolclass=NullPool, connect_args=zone)
    kit = corral(app, Base.metadata, database=engine)
    kit.add(*(Reading(at=each) for each in TIMES))

    @app.bulk(over=query, database_only=True, in_order=True)
    def visit(ctx, reading: Reading) -> None:
        reading.visits += 1

    kit.run(visit)
    assert kit.scalars(select(Reading.visits).order_by(Reading.at)) == visits
