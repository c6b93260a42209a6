"""The dashboard: start, watch, mend and undo runs from a browser. It needs the extra `web`."""

from corral.web.routes import dashboard
from corral.web.visit import Action, Authorize

__all__ = ["Action", "Authorize", "dashboard"]
