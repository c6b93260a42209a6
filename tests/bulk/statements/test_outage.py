import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from corral.bulk.statements.parts import refusing
from tests.support import on_postgres


@on_postgres
def test_a_connection_that_is_lost_during_the_check_is_no_refusal_of_the_statement(kit):
    with kit.engine.connect() as connection, pytest.raises(OperationalError), refusing():
        connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
