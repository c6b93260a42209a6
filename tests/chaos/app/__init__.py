"""The app under test. Every call of every kind of run leaves an effect, for the checker."""

from tests.chaos.app import flows, lists, lots, payments, scripted, shared
from tests.chaos.app.base import app, start

__all__ = ["app", "flows", "lists", "lots", "payments", "scripted", "shared", "start"]
