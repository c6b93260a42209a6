"""Corral as users get it: from a wheel or a git URL, outside the checkout."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.fleet import ROOT, Fleet

pytestmark = pytest.mark.long

WORKFLOWS = """
from decimal import Decimal

from sqlalchemy import create_engine, select, text
from sqlalchemy.orm import DeclarativeBase

import corral

engine = create_engine("sqlite:///chinook.sqlite")
app = corral.App(engine)
print("imported", corral.__file__)


class Base(DeclarativeBase):
    pass


Base.metadata.reflect(engine, only=["Track", "PlaylistTrack"])


class Track(Base):
    __table__ = Base.metadata.tables["Track"]


class PlaylistTrack(Base):
    __table__ = Base.metadata.tables["PlaylistTrack"]


@app.bulk(over=select(Track), database_only=True)
def raise_price(ctx, track: Track, by: Decimal):
    track.UnitPrice += by


@app.bulk(over=select(PlaylistTrack), database_only=True)
def visit(ctx, row: PlaylistTrack):
    ctx.session.execute(text(f"INSERT INTO visit VALUES ({row.PlaylistId}, {row.TrackId})"))
"""


def call(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, text=True, stdout=subprocess.PIPE).stdout


def install(way, folder):
    """Installs a copy of the working tree. The other packages come from this environment."""
    source, site = folder / "source", folder / "site"
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=litter, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--quiet")
    if way == "wheel":
        call(*pip, "wheel", "--no-deps", source, cwd=folder)
        (package,) = folder.glob("corral-*.whl")
    else:
        git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for step in (("init", "-q"), ("add", "."), ("commit", "-qm", "Copy")):
            call(*git, *step, cwd=source)
        package = f"git+{source.as_uri()}"
    call(*pip, "install", "--no-deps", "--target", site, package, cwd=folder)
    shutil.rmtree(source)
    return site


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_chinook_from_a_folder_with_its_own_workflows_py(way, tmp_path, shared):
    site, home = install(way, tmp_path), tmp_path / "home"
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "corral"}
    assert (site / "corral" / "py.typed").exists()
    home.mkdir()
    (home / "workflows.py").write_text(WORKFLOWS)
    shutil.copyfile(shared / "chinook.sqlite", home / "chinook.sqlite")
    fleet = Fleet(home, {"PYTHONPATH": str(site), "CORRAL_APP": "workflows.py"})

    with contextlib.closing(sqlite3.connect(home / "chinook.sqlite")) as chinook:
        chinook.execute("CREATE TABLE visit (playlist, track)")
        prices = "SELECT round(sum(UnitPrice), 2) FROM Track"
        assert str(site) in fleet.run("tasks").stderr

        changes = fleet.json("run", "raise_price", "by=0.10", "--dry-run")["changes"]
        assert {table: each["changed"] for table, each in changes.items()} == {"Track": 3503}
        assert chinook.execute(prices).fetchall() == [(3680.97,)]

        fleet.run("run", "raise_price", "by=0.10")
        assert chinook.execute(prices).fetchall() == [(4031.27,)]

        fleet.run("run", "visit")
        visits = "SELECT count(*), count(DISTINCT playlist || '/' || track) FROM visit"
        assert chinook.execute(visits).fetchall() == [(8715, 8715)]
