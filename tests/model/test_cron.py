from datetime import UTC, datetime

import pytest

from corral import InvalidInput, next_cron


def ticks(expression, tz="UTC"):
    found = [datetime(2027, 3, 12, 12, 34, tzinfo=UTC)]
    for _ in range(60):
        found.append(next_cron(expression, after=found[-1], tz=tz).astimezone(UTC))
    return found


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 6,0"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * FRI-MON", "0 9 * * 5,6,0,1"),
        ("0 9 * * 5-7", "0 9 * * 5,6,0"),
        ("0 9 * * 6-0", "0 9 * * 6,0"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * 7-SUN", "0 9 * * 0"),
        ("0 9 * * SUN-SUN", "0 9 * * 0"),
        ("0 9 * * 0-7", "0 9 * * *"),
        ("0 9 * * WED,SAT-SUN,MON#2", "0 9 * * 3,6,0,1#2"),
        ("0 9 * * MON-SUN/2", "0 9 * * 1,3,5,0"),
        ("0 9 * * FRI-TUE/2", "0 9 * * 5,0,2"),
        ("0 9 13 * SAT-SUN", "0 9 13 * 6,0"),
        ("0 9 1 NOV-FEB *", "0 9 1 11,12,1,2 *"),
        ("0 9 1 10-3/2 *", "0 9 1 10,12,2 *"),
        ("30 22-2 * * *", "30 22,23,0,1,2 * * *"),
        ("50-10/10 9 * * *", "50,0,10 9 * * *"),
        ("58-1 0 9 * * SAT-SUN", "58,59,0,1 0 9 * * 6,0"),
        ("@hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        (" @Midnight ", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@annually", "0 0 1 1 *"),
    ],
)
def test_a_name_or_a_range_that_wraps_around_equals_its_plain_form(given, plain):
    assert ticks(given, "America/New_York") == ticks(plain, "America/New_York")


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ("@reboot", "names no time.*@daily"),
        ("@every 5m", "names no time.*@hourly"),
        ("0 9 * * SAT-SUN/0", "day-of-week"),
        ("0 9 * * 8-1", "day-of-week"),
        ("0 9 * * SAT-JAN", "day-of-week"),
        ("0 9 * 3-0 *", "month"),
        ("0 24-2 * * *", "hour"),
        ("0 9 25-5 * *", "day-of-month"),
        ("0 9 * SAT-SUN", "number of fields"),
    ],
)
def test_an_expression_with_no_clear_meaning_is_refused(given, why):
    with pytest.raises(InvalidInput, match=rf"not a usable cron expression \(.*{why}"):
        ticks(given)
