import io
import tempfile

import openpyxl
import pytest
from fastapi import FastAPI, UploadFile
from fastapi.testclient import TestClient

from corral import Context, File, InvalidInput
from corral.sources.files import limits
from corral.sources.files.reader import read
from tests.shop import Account
from tests.sources.files.payments import CSV, PAYMENTS, Payment


class OneWay:
    """Like a socket's stream, it can't be rewound."""

    def __init__(self, content):
        self.read = io.BytesIO(content).read


def items(file, kind=Payment):
    return [row.item for row in read(file, kind)]


def test_an_upload_is_a_list(app, kit):
    seen, web = [], FastAPI()

    @app.bulk(in_order=True)
    def pay(ctx: Context, payment: Payment) -> None:
        seen.append(payment)

    @web.post("/")
    async def upload(file: UploadFile) -> str:
        await file.read(10)
        return (await pay.using(over=File(file.file, name=file.filename)).start_async()).id

    answer = TestClient(web).post("/", files={"file": ("../March.CSV", CSV.encode())})
    kit.finish(app.get_run(answer.json()))
    assert seen == PAYMENTS


def test_bare_keys_can_come_from_a_stream_that_reads_only_once(app, kit):
    @app.bulk
    def touch(ctx: Context, account: Account) -> None: ...

    from_stream = touch.using(over=File(OneWay(b"1\n2\n"), name="keys.csv"))
    assert from_stream.start().info().total == 2
    with pytest.raises(InvalidInput, match="was read before"):
        from_stream.start()


def test_a_workbook_from_a_stream_leaves_no_copy_behind(tmp_path, monkeypatch):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active.append([7])
    book.save(stream)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert items(File(stream, name="list.xlsx"), int) == [7]
    assert not stream.closed
    assert list(tmp_path.iterdir()) == []


def test_an_open_file_has_its_own_name(tmp_path):
    (tmp_path / "list.csv").write_bytes(CSV.encode())
    with (tmp_path / "list.csv").open("rb") as stream:
        assert items(File(stream)) == PAYMENTS


def test_an_endless_stream_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 3 * limits.MIB)
    endless = OneWay(b"")
    endless.read = lambda size: b"1\n" * (size // 2)
    with pytest.raises(InvalidInput, match=r"list\.csv: it is over the limit of 3 MiB"):
        items(File(endless, name="list.csv"), int)


def closed():
    with io.BytesIO() as stream:
        return stream


@pytest.mark.parametrize(
    ("stream", "name", "said"),
    [
        (io.BytesIO(), None, "name="),
        (io.StringIO(CSV), "list.csv", "reads bytes"),
        (UploadFile(io.BytesIO()), "list.csv", r"UploadFile's \.file"),
        (closed(), "list.csv", "closed"),
        (io.BytesIO(b"x"), "\x1b[31m.exe", r"Can't use \\x1b\[31m\.exe: its format is unknown"),
    ],
)
def test_an_unusable_stream_is_named(stream, name, said):
    with pytest.raises(InvalidInput, match=said):
        items(File(stream, name=name))
