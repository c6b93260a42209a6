"""One thing that needs a person. `doctor`, the overview and the Workers page show the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    label: str
    """One or two words, for a badge."""
    title: str
    advice: str = ""
    """Corral's own sentences, with commands in backticks."""
    quoted: str = ""
    """Text of the app's that completes the advice, such as a throttle's reason."""
    error: str = ""
    """A run's error. Only pages show it, since it may hold users' data and `doctor` is logged."""
    is_fault: bool = True
    """A fault makes `doctor` exit 1. The rest are notes, such as a flow that awaits an answer."""
    tasks: tuple[str, ...] | None = None
    """Only those who may view all of these see it. None means the set-up, which no tenant sees."""
    mentions: tuple[str, ...] = ()
    """Further tasks that the advice names."""
    example: str | None = None
    """The id of a run for `doctor` to name, unless the advice names one."""
    button: str = "Look"
    page: tuple[str, ...] = ("workers",)
    """The path of the dashboard's page that shows what it counts."""
    query: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def says(self) -> str:
        """As one line for `doctor`, where a check of the set-up needs no title."""
        title = self.title + f" (see {self.example})" * bool(self.example)
        parts = [f"{title}." * (self.tasks is not None), self.advice, *self.quoted.split()]
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class Check:
    name: str
    findings: list[Finding]
    otherwise: str = ""
    """What it says if it has found nothing."""

    @property
    def ok(self) -> bool:
        return not any(each.is_fault for each in self.findings)

    @property
    def state(self) -> str:
        return "fault" if not self.ok else "note" if self.findings else "ok"

    @property
    def says(self) -> str:
        return "\n".join(each.says for each in self.findings) or self.otherwise
