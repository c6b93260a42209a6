import pytest

from tests.shop import Entry


@pytest.fixture
def broken():
    """The texts that `write` fails on."""
    return set()


@pytest.fixture
def write(app, broken):
    @app.action
    def write(ctx, text: str) -> str:
        ctx.session.add(Entry(text=text))
        if text in broken:
            raise ValueError(f"{text} is broken")
        return text.upper()

    return write
