"""The benchmark's report says what was measured, and publishing keeps the rest of the page."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import report
from tests.fleet import ROOT


def saved(name="modify", **rates):
    runs = {
        label: rounds and [{"items": 100_000, "rate": rate} for rate in rounds]
        for label, rounds in rates.items()
    }
    results = {name: {"scale": 1, "items": 100_000, "runs": runs}}
    return {"results": results, "setting": {"Python": "3.11"}}


def test_a_ratio_is_taken_within_each_round_against_the_peer_with_the_best_median():
    said = report.output(saved(Corral=[300, 200, 600], Celery=[100, 200, 400], DBOS=[900, 50, 50]))
    assert "| 300 a second | Celery: 200 | 1.50 (1.00 to 3.00) | 3 |" in said


@pytest.mark.parametrize(("rate", "result"), [(141, "met"), (139, "**missed**")])
def test_a_target_names_the_peers_that_were_not_measured(rate, result):
    said = report.output(saved(Corral=[rate], Celery=[100], DBOS=[90], PgQueuer=None))
    assert f"| {result}, without PgQueuer, without Procrastinate |" in said
    assert "PgQueuer: **failed**" in said


def test_publishing_replaces_only_the_figures_and_leaves_out_targets_and_the_baseline(tmp_path):
    page = tmp_path / "performance.md"
    shutil.copy(ROOT / "docs" / "performance.md", page)
    (tmp_path / "images").mkdir()
    original = page.read_text()

    report.publish(saved(Corral=[777], Celery=[100]), page)
    report.publish(saved(Corral=[250], Celery=[100], Baseline=[200]), page)

    before, _, rest = page.read_text().partition(report.BEGIN)
    figures, _, after = rest.partition(report.END)
    assert original.startswith(before + report.BEGIN)
    assert original.endswith(report.END + after)
    assert "| 2.50 |" in figures
    assert not any(word in figures for word in ("777", "Target", "Baseline"))
    assert "2.50" in "".join(ElementTree.parse(tmp_path / report.CHART).getroot().itertext())
