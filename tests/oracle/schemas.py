"""Tables, mapped classes and rows, with any mix of the features that tie rows together."""

from contextvars import ContextVar
from uuid import UUID

from sqlalchemy import Computed, ForeignKey, Integer, Text, UniqueConstraint, Uuid, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, column_property, mapped_column, relationship

from tests.oracle.triggers import POLICIES, TRIGGERS, definitions

NODES, GROUPS = 40, 4
FEATURES = (
    *("cascade", "self-reference", "deferred unique", "deferrable unique"),
    *("joined inheritance", "single inheritance", "computed", "unique", "unique computed"),
    *("deferred", "eager", "subquery column", "default from context", "default from SQL"),
    *("orm cascade", "version", *TRIGGERS, *POLICIES),
)

# A node's key: its type, the key for a number, and the number for a key or for a failure's item.
# The keys are in the order of their numbers.
KEYS = {
    "integer": (Integer, int, int),
    "uuid": (Uuid, lambda n: UUID(int=(0xABC << 116) + n), lambda key: int(str(key)[-4:], 16)),
    "uuid as text": (
        Uuid(as_uuid=False),
        lambda n: str(UUID(int=(0xABC << 116) + n)),
        lambda key: int(key[-4:], 16),
    ),
    "text": (Text, lambda n: f'k\'é, "%s" \\{n:04}', lambda key: int(key[-4:])),
}

author = ContextVar("author", default="nobody")


class Schema:
    def __init__(self, features, key):
        self.features = has = features
        key_type, self.key, number = KEYS[key]
        self.number = number
        follows = {"ondelete": "CASCADE"} if "cascade" in has else {}
        late = {"deferrable": True, "initially": "DEFERRED"} if "deferred" in has else {}
        unique = ["rank"] * ("unique" in has) + ["twice"] * ("unique computed" in has)
        inherits = bool({"joined inheritance", "single inheritance"} & has)

        class Base(DeclarativeBase):
            pass

        class Group(Base):
            __tablename__ = "grp"
            id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
            total: Mapped[int] = mapped_column(default=0)

        class Node(Base):
            __tablename__ = "node"
            __table_args__ = tuple(map(UniqueConstraint, unique))
            id = mapped_column(key_type, primary_key=True, autoincrement=False)
            number = property(lambda self: number(self.id))
            group_id: Mapped[int] = mapped_column(ForeignKey("grp.id", **late))
            parent_id = mapped_column(
                key_type, *[ForeignKey("node.id", **follows, **late)] * ("self-reference" in has)
            )
            kind: Mapped[str] = mapped_column(default="node")
            value: Mapped[int] = mapped_column(default=0)
            rank: Mapped[int]
            hidden: Mapped[bool] = mapped_column(default=False)
            note: Mapped[str | None] = mapped_column(
                onupdate=(lambda: author.get()) if "default from context" in has else None
            )
            version: Mapped[int] = mapped_column(default=1)
            if {"computed", "unique computed"} & has:
                twice: Mapped[int] = mapped_column(Computed("2 * rank", persisted=True))
            group = relationship(Group, lazy="joined" if "eager" in has else "select")
            if "orm cascade" in has:
                logs = relationship("Log", cascade="all, delete-orphan")
            __mapper_args__ = {  # noqa: RUF012
                **({"polymorphic_on": "kind", "polymorphic_identity": "node"} if inherits else {}),
                **({"version_id_col": version} if "version" in has else {}),
            }

        Special = Node
        if inherits:

            class Special(Node):
                if "joined inheritance" in has:
                    __tablename__ = "special"
                    id = mapped_column(ForeignKey("node.id", **follows), primary_key=True)
                __mapper_args__ = {"polymorphic_identity": "special"}  # noqa: RUF012

        in_all = select(func.coalesce(func.sum(Node.__table__.c.value), 0)).scalar_subquery()

        class Log(Base):
            __tablename__ = "log"
            id: Mapped[int] = mapped_column(primary_key=True)
            node_id = mapped_column(
                key_type,
                *[ForeignKey("node.id", **follows)] * bool({"cascade", "orm cascade"} & has),
            )
            text: Mapped[str]
            total: Mapped[int] = mapped_column(default=in_all if "default from SQL" in has else 0)

        if "subquery column" in has:
            others = Node.__table__.alias()
            Node.seen = column_property(select(func.sum(others.c.value)).scalar_subquery())
        self.base, self.Group, self.Node, self.Special, self.Log = Base, Group, Node, Special, Log

    def create(self, engine):
        with engine.begin() as connection:
            self.base.metadata.create_all(connection)
            for statement in definitions(self.features, engine.name):
                connection.exec_driver_sql(statement)

    def fill(self, session):
        """Parents come after their children, and the nodes 2n and 2n + 1 have the same value."""
        self._without_triggers(session)
        for table in reversed(self.base.metadata.sorted_tables):
            session.execute(table.delete())
        session.add_all(self.Group(id=n) for n in range(GROUPS))
        session.flush()
        for n in reversed(range(NODES)):
            kind = self.Special if n % 3 else self.Node
            parent = self.key(n + 5) if n % 2 and n + 5 < NODES else None
            own = {"value": n // 2, "rank": n, "hidden": n % 7 == 3, "parent_id": parent}
            session.add(kind(id=self.key(n), group_id=n % GROUPS, **own))
            if n % 5 == 0:
                session.flush()
        session.flush()
        self._with_triggers(session)

    def _without_triggers(self, session):
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
            return
        found = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'corral*'"
        for name in connection.exec_driver_sql(found).scalars().all():
            connection.exec_driver_sql(f"DROP TRIGGER {name}")

    def _with_triggers(self, session):
        connection = session.connection()
        for statement in (
            definitions(self.features, "sqlite") if connection.dialect.name == "sqlite" else ()
        ):
            connection.exec_driver_sql(statement)

    def rows(self, session):
        """Everything stored. The log keeps its order, but not its ids, which a rollback may use."""
        return {
            table.name: session.execute(
                select(*(each for each in table.c if each is not self.Log.__table__.c.id)).order_by(
                    table.c.id
                )
            ).all()
            for table in self.base.metadata.sorted_tables
        }


def drop(engine):
    with engine.begin() as connection:
        cascade = " CASCADE" if engine.name == "postgresql" else ""
        for name in ("log", "special", "node", "grp"):
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}{cascade}")
