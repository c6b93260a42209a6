"""The check that the scenario relies on notices a setting that is left behind."""

import pytest

from tests.drivers import sql
from tests.reference import deployed, watching_connections
from tests.support import on_postgres

LEAK = "SET app.tenant TO 'left behind'"


@on_postgres
def test_a_setting_on_one_pooled_server_is_noticed(database):
    with deployed(database, pooled=True, tickets=0) as tracker:
        check = watching_connections(tracker)
        check()
        sql(tracker.url, LEAK)
        with pytest.raises(AssertionError, match="left behind"):
            check()


@on_postgres
def test_a_setting_on_an_idle_connection_of_corrals_is_noticed(database):
    with deployed(database, tickets=0) as tracker:
        check = watching_connections(tracker)
        assert tracker.app.list_runs() == []
        check()
        with tracker.app.writing(None) as (_, connection):  # Corral trusts its own SQL.
            connection.exec_driver_sql(LEAK)
        with pytest.raises(AssertionError, match="left behind"):
            check()
