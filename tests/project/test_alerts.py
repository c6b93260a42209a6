"""The alert rules in deploy/. test_metrics.py checks that workers serve what they use."""

import yaml

from tests.fleet import ROOT
from tests.programs import output_of, promtool

RULES, CASES = ROOT / "deploy/alerts.yml", ROOT / "deploy/alerts-test.yml"


def test_promtool_accepts_the_rules_and_they_fire_as_their_cases_say():
    output_of(promtool(), "check", "rules", "--lint-fatal", RULES)
    output_of(promtool(), "test", "rules", CASES)


def test_each_rule_has_a_case_in_which_it_fires():
    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    tests = yaml.safe_load(CASES.read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]]
    assert {case["alertname"] for case in cases} == {rule["alert"] for rule in group["rules"]}
