"""The warning that a task has already run a file. templates/repeat.html shows it in a form.

Its checkbox names the earlier run, so a tick does not cover a further run that came after it.
"""

from corral.model.errors import WrongState
from corral.model.rows import RunRow
from corral.ops import repeats
from corral.ops.repeats import Repeat
from corral.web.visit import Visit


class Repeated(WrongState):
    def __init__(self, repeat: Repeat) -> None:
        super().__init__(
            f"Nothing was started. {repeat} To go on, open the page anew, and tick "
            '"Run this file again".'
        )
        self.repeat = repeat


def check(visit: Visit, repeat: Repeat | None) -> None:
    """Call it after `visit.read_form`."""
    if repeat and visit.form.get("again") != repeat.run.id:
        raise Repeated(repeat)


def check_confirmation(visit: Visit, preview: RunRow) -> None:
    check(visit, repeats.of_run(visit.app, preview))
