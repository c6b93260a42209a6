"""The app for `--database`. It has no tasks of its own. Workers import it too."""

import os
from typing import Any

from sqlalchemy import event

from corral.api.app import App

app = App(os.environ["CORRAL_DATABASE_URL"])

if app.binding.unprepared.is_local:

    @event.listens_for(app.binding.unprepared.engine, "connect")
    def _enforce_foreign_keys(connection: Any, _: object) -> None:
        """SQLite leaves them off, and no app is there to turn them on."""
        connection.execute("PRAGMA foreign_keys = ON")
