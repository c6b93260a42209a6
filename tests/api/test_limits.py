"""Each refusal is tried in a process whose memory and processor time are capped."""

import subprocess
import sys

import pytest

PROLOGUE = """
import functools, itertools, pathlib, resource, sys
import corral

app = corral.App("sqlite:///limits.db")
take = app.action(name="take")(lambda ctx, value: None)
each = app.bulk(name="each")(lambda ctx, item: None)


@app.action
def numbers(ctx, values: list[int] = (), named: dict[str, list[int]] | None = None): ...


@app.flow
async def flow(flow, value=None): ...


deep = functools.reduce(lambda inner, _: [inner], range(100_000), [])
loop = []
loop.append(loop)
wide = functools.reduce(lambda inner, _: [inner] * 100, range(10), [0])
large = "x" * 50_000_000
waiting = flow.start()
resource.setrlimit(resource.RLIMIT_DATA, (600 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
"""
REFUSALS = {
    "take.start(deep)": "nested over 64",
    "take.start(loop)": "nested over 64",
    "take.start(wide)": "limit of 8,192 KB",
    "take.start(large)": "limit of 8,192 KB",
    "flow.start(large[:300_000])": "limit of 256 KB",
    "waiting.send('name', large)": "limit of 256 KB",
    "waiting.send('name', deep)": "nested over 64",
    "each.using(over=[1, large]).start()": "Item 2 of each is over the limit",
    "each.using(over=[deep]).start()": "nested over 64",
    "each.using(over=range(10**9)).start()": "limit of 50,000,000 items",
    "each.using(over=range(10**30)).start()": "limit of 50,000,000 items",
    "numbers.start(range(10**9))": "limit of 8,192 KB",
    "numbers.start(range(10**30))": "limit of 8,192 KB",
    "numbers.start(named={'a': range(10**9)})": "limit of 8,192 KB",
    "numbers.start(itertools.count())": "limit of 8,192 KB",
    "numbers.start(large[:1000] + str(n) for n in itertools.count())": "limit of 8,192 KB",
    "app.action(name='give')(lambda ctx: 0).definition.signature.result.store(wide)": "The result",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_values_past_a_limit_are_refused_within_bounds(tmp_path):
    attempt = "try: {}\nexcept corral.InvalidInput as error: print(error)\nelse: print('taken')\n"
    script = PROLOGUE + "".join(map(attempt.format, REFUSALS)) + "print(len(app.list_runs()))"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    *said, stored = done.stdout.splitlines()
    for line, expected in zip(said, REFUSALS.values(), strict=True):
        assert expected in line
    assert stored == "1"


def test_a_result_past_the_limit_fails_its_call_and_a_huge_error_is_cut(app, kit):
    @app.action
    def give(ctx, raises: bool) -> str:
        if raises:
            raise ValueError("x" * 10**7)
        return "x" * 10**7

    assert "The result of give is over" in kit.finish(give.start(False), expect="failed").error
    run = give.start(True)
    assert len(kit.finish(run, expect="failed").error) < 2100
    assert len(run.failures()[0].traceback) < 16_100
