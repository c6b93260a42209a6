"""A failure shows in the real Sentry and OpenTelemetry SDKs, each with a sink in memory."""

import json
import sys

import pytest

# Both SDKs are set up once for a process, so the app runs in one of its own.
APP = """
import json, logging, sys
import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.integrations.logging import LoggingIntegration
from sqlalchemy import create_engine

from corral import App
from tests.shop import Base, Entry

events, spans, provider = [], InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)


class Sink(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        events.extend(filter(None, [envelope.get_event()]))


sentry_sdk.init(
    dsn="http://key@localhost/1",
    transport=Sink,
    integrations=[LoggingIntegration(event_level=logging.ERROR)],
    auto_enabling_integrations=False,
)
engine = create_engine("sqlite:///traced.db")
Base.metadata.create_all(engine)
app = App(engine)


def plain(ctx):
    ctx.session.add_all([Entry(code="same"), Entry(code="same")])


async def awaited(ctx):
    plain(ctx)


task = app.action(name="twins")(globals()[sys.argv[1]])
with trace.get_tracer("web").start_as_current_span("request") as request:
    run = task.start()
with app.worker():
    run.wait(60)
sentry_sdk.flush()
linked = [
    {"status": span.status.status_code.name, "kind": span.kind.name, **span.attributes}
    for span in spans.get_finished_spans()
    if any(link.context.trace_id == request.context.trace_id for link in span.links)
]
with open("seen.json", "w") as seen:
    json.dump({"run": run.id, "events": events, "linked": linked}, seen, default=str)
"""


@pytest.mark.parametrize("handler", ["plain", "awaited"])
def test_a_failure_at_the_flush_shows_its_stack_and_run_and_links_to_the_request(fleet, handler):
    process = fleet.spawn("-c", APP, handler, program=[sys.executable])
    assert process.wait(120) == 0, process.said()
    seen = json.loads((fleet.folder / "seen.json").read_text())

    (event,) = (each for each in seen["events"] if "exception" in each)
    error = event.pop("exception")["values"][-1]
    assert error["type"] == "IntegrityError"
    assert "flush" in {frame["function"] for frame in error["stacktrace"]["frames"]}
    assert seen["run"] in json.dumps([event.get(part) for part in ("logentry", "extra", "tags")])

    (span,) = seen["linked"]
    assert (span["status"], span["kind"]) == ("ERROR", "CONSUMER")
    assert (span["messaging.system"], span["messaging.message.id"]) == ("corral", seen["run"])


SHARING = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from corral import App
from corral.model import timing

timing.SHARED_TRANSACTION = timing.SLOW_SHARED_JOB = timing.ACTIVITY = 300
timing.SQLITE_CROWDED = 0
trace.set_tracer_provider(TracerProvider())
app, sessions = App("sqlite:///traced.db"), set()


@app.queue("line").task(database_only=True)
def look(ctx) -> list[str]:
    sessions.add(ctx.session)
    span = trace.get_current_span()
    return [span.attributes["messaging.message.id"], str(span.links[0].context.trace_id)]


started = []
for _ in range(7):
    with trace.get_tracer("web").start_as_current_span("request") as request:
        started.append((look.start(), str(request.context.trace_id)))
with app.worker():
    assert [run.result(60) for run, _ in started] == [[run.id, its] for run, its in started]
assert len(sessions) == 3
"""


def test_each_job_of_a_shared_transaction_has_a_span_that_links_to_its_own_request(fleet):
    process = fleet.spawn("-c", SHARING, program=[sys.executable])
    assert process.wait(120) == 0, process.said()
