import pytest

from corral.sources.files import File
from corral.sources.files.reader import read


@pytest.fixture
def rows(tmp_path):
    """Save text or bytes as a file, and read it."""

    def rows(content, item_type, name="list.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read(File(path, **options), item_type))

    return rows


@pytest.fixture
def items(rows):
    """Like `rows`, for a file in which every row must be good."""

    def items(*args, **options):
        found = rows(*args, **options)
        assert [row.error for row in found if row.error] == []
        return [row.item for row in found]

    return items
