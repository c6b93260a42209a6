"""OpenTelemetry's spans, for an app that has set it up. No other app ever imports it."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from corral.model.faults import Fault
from corral.model.rows import RunRow

Report = Callable[[Fault], None]


def _api() -> Any:
    trace = sys.modules.get("opentelemetry.trace")
    is_set_up = trace and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    return trace if is_set_up else None


def capture() -> str | None:
    """The span that is current, in the form in which it is stored with a run."""
    if (trace := _api()) is None or not (
        span := trace.get_current_span().get_span_context()
    ).is_valid:
        return None
    return json.dumps([f"{span.trace_id:x}", f"{span.span_id:x}", int(span.trace_flags)])


@contextlib.contextmanager
def span(run: RunRow | None) -> Iterator[Report]:
    """A span for one transaction, linked to the one that started the run."""
    if run is None or (trace := _api()) is None:
        yield lambda fault: None
        return
    links = []
    if run.trace:
        trace_id, span_id, flags = json.loads(run.trace)
        origin = trace.SpanContext(
            int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(flags)
        )
        links.append(trace.Link(origin))
    attributes = {
        "messaging.system": "corral",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": run.current.task,
        "messaging.message.id": run.id,
    }
    with trace.get_tracer("corral").start_as_current_span(
        f"process {run.current.task}",
        kind=trace.SpanKind.CONSUMER,
        links=links,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:

        def report(fault: Fault) -> None:
            """It takes the fault's texts, since the exception's own may hold a password."""
            kind, _, message = fault.error.partition(": ")
            details = {"type": kind, "message": message, "stacktrace": fault.traceback}
            current.add_event("exception", {f"exception.{k}": v for k, v in details.items()})
            current.set_attribute("error.type", kind)
            current.set_status(trace.StatusCode.ERROR, fault.error)

        yield report
