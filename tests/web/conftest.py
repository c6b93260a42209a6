import pytest

from tests.web import store


@pytest.fixture
def kit(database, corral):
    store.mended.clear()
    kit = corral(store.app, store.Base.metadata, database=database)
    kit.add(*(store.Product(id=n, name=f"product {n}") for n in range(1, 7)))
    return kit
