"""An app whose models have a version column and a stamp. The command line loads it too."""

from datetime import datetime

from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import App

app = App()


class Base(DeclarativeBase):
    pass


class Wallet(Base):
    __tablename__ = "versioned_wallet"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(default="old")
    amount: Mapped[int]
    version: Mapped[int] = mapped_column()
    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012


class Purse(Base):
    __tablename__ = "stamped_purse"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(default="old")
    amount: Mapped[int]
    changed: Mapped[datetime] = mapped_column(default=datetime(2020, 1, 1), onupdate=datetime.now)
