"""The server of `review`, asked over its own socket."""

import json
import subprocess
import sys
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from rsa_caption.collection.output import Output
from rsa_caption.collection.review.desk import ChangedElsewhereError, Correction, Desk
from rsa_caption.errors import InputError
from tests.collection.browsing import on_disk, serving, write_output
from tests.reviewer import correct, shown_rows


class Client:
    def __init__(self, output, address):
        self.output = output
        self.address = urlsplit(address)

    def ask(self, path, sent=None, **headers):
        """`TOKEN` in the path stands for the token."""
        connection = HTTPConnection(self.address.hostname, self.address.port)
        connection.request(
            "GET" if sent is None else "POST",
            path.replace("TOKEN", self.address.path.strip("/")),
            None if sent is None else json.dumps(sent),
            {"Content-Type": "application/json", **headers},
        )
        with connection.getresponse() as response:
            return response.status, response.read()

    def item(self, image="photo 60.png"):
        items = json.loads(self.ask("/TOKEN/items")[1])["items"]
        return next(item for item in items if item["photo"]["name"] == image)

    def correction(self, image="photo 60.png", **change):
        item = self.item(image)
        sent = {"id": item["id"], "seen": item["caption"], "caption": "new", "status": "edited"}
        return {"corrections": [sent | change]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    output = write_output(tmp_path_factory.mktemp("review"))
    with serving(output) as server:
        yield Client(output, server.address)


def test_its_own_page_is_answered_on_loopback(client):
    assert client.address.hostname == "127.0.0.1"
    origin = f"http://{client.address.netloc}"
    sent = client.correction("notes.png")
    assert client.ask("/TOKEN/corrections", sent, Origin=origin)[0] == 200
    assert on_disk(client.output, "notes.png") == ("new", "edited")
    number = client.item()["photo"]["picture"]
    assert client.ask(f"/TOKEN/pictures/large/{number}")[1][8:12] == b"WEBP"


@pytest.mark.parametrize(
    ("start", "headers"),
    [
        ("", {}),
        ("/wrong", {}),
        ("/TOKENx", {}),
        ("/%C3%A9", {}),
        ("/TOKEN", {"Host": "shop.example"}),
        ("/TOKEN", {"Origin": "http://shop.example"}),
        ("/TOKEN", {"Origin": "http://127.0.0.1"}),
        ("/TOKEN", {"Origin": "null"}),
    ],
)
def test_no_token_another_host_or_another_origin_is_refused(client, start, headers):
    sent = client.correction()
    for path in ("/", "/items", "/pictures/small/0"):
        status, content = client.ask(start + path, **headers)
        assert status == 403
        assert client.address.path.strip("/").encode() not in content
    assert client.ask(f"{start}/corrections", sent, **headers)[0] == 403
    assert client.ask(f"{start}/undo", {"change": 2}, **headers)[0] == 403
    assert on_disk(client.output, "photo 60.png") == ("a covered ball 60", "machine")


@pytest.mark.parametrize(
    "path",
    [
        *("out.jsonl", "photo%200.png", "static/page.js", "../out.jsonl"),
        *("pictures/small/../../out.jsonl", "pictures/small/9999", "pictures/small/-1"),
        "pictures/huge/0",
    ],
)
def test_no_other_path_is_served(client, path):
    assert client.ask(f"/TOKEN/{path}")[0] == 404


def test_a_listed_file_that_is_no_picture_is_not_given_out(client):
    number = client.item("notes.png")["photo"]["picture"]
    status, content = client.ask(f"/TOKEN/pictures/large/{number}")
    assert (status, b"private" in content) == (404, False)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"status": "great"}, 400),
        ({"caption": 3}, 400),
        ({"caption": "\ud800"}, 400),
        ({"caption": "a" * 10_001}, 400),
        ({"id": "gone"}, 409),
    ],
)
def test_a_bad_correction_changes_nothing(client, change, status):
    before = client.output.read_bytes()
    assert client.ask("/TOKEN/corrections", client.correction(**change))[0] == status
    assert client.output.read_bytes() == before


def test_the_command_prints_its_address_and_a_saved_change_outlives_a_kill(tmp_path):
    output = write_output(tmp_path)
    command = [sys.executable, "-m", "rsa_caption", "review", output]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(output, process.stdout.readline().strip())
            assert client.ask("/TOKEN/corrections", client.correction())[0] == 200
        finally:
            process.kill()
    shown_rows(output)  # any command brings the file up to date
    assert on_disk(output, "photo 60.png") == ("new", "edited")


def test_the_command_refuses_a_taken_port_and_a_file_of_no_results(client, cli):
    taken = cli("review", client.output, "--port", client.address.port)
    assert (taken.status, taken.err.count("\n"), "cannot use port" in taken.err) == (2, 1, True)
    for name in ("missing.csv", client.output.with_name("notes.png")):
        result = cli("review", name)
        assert (result.status, result.err.count("\n")) == (2, 1)


@pytest.fixture
def desk(tmp_path):
    with Output.for_reading(write_output(tmp_path)) as output:
        yield Desk(output)


def edits(desk, *images):
    items = [item for item in desk.items()["items"] if item["photo"]["name"] in images]
    seen = [{"id": i["id"], "seen": i["caption"], "reasons": i["reasons"]} for i in items]
    return [Correction(**each, caption="new", status="edited") for each in seen]


def test_neither_a_replacement_nor_an_undo_replaces_work_that_was_done_elsewhere(desk, tmp_path):
    stale = edits(desk, "photo 10.png", "photo 11.png")
    change = desk.correct(edits(desk, "photo 20.png", "photo 21.png"))["change"]
    assert desk.items(since=change)["items"] is None
    for image in ("photo 11.png", "photo 21.png"):
        correct(tmp_path / "out.jsonl", image, "theirs", "edited")
    before = desk.items(since=change)

    with pytest.raises(ChangedElsewhereError, match="theirs"):
        desk.correct(stale, is_unread=True)
    with pytest.raises(InputError, match=r"photo 21\.png has changed"):
        desk.undo(change)
    assert desk.items() == before


def test_the_rows_of_a_photo_share_a_correction_and_its_undo(tmp_path):
    path = write_output(tmp_path)
    record = json.loads(path.read_text().splitlines()[67])
    with path.open("a") as file:
        print(json.dumps(record | {"sku": "XL"}), file=file)
    with Output.for_reading(path) as output:
        rows = output.store.rows().values()
        output.store.save(replace(row, picture_key=row.image) for row in rows)  # as a run does
        desk = Desk(output)
        before = desk.items()["items"]
        first, second = edits(desk, "photo 67.png")
        for corrections, is_unread in [([first], False), ([first], True), ([second, first], True)]:
            saved = desk.correct(corrections, is_unread)
            states = [(item["caption"], item["isReviewed"]) for item in saved["items"]]
            assert states == [("new", not is_unread)] * 2
            desk.undo(saved["change"])
            assert desk.items()["items"] == before


def test_a_replacement_leaves_a_text_as_exportable_as_it_was(desk, cli, tmp_path):
    desk.correct(edits(desk, "photo 10.png", "photo 61.png"), is_unread=True)
    cli("export", tmp_path / "out.jsonl", "--plain", tmp_path / "plain.csv")
    exported = (tmp_path / "plain.csv").read_text("utf-8")
    assert ("photo 10.png,new" in exported, "photo 61.png" in exported) == (True, False)
    reviewed = cli("export", tmp_path / "out.jsonl", "--plain", tmp_path / "r.csv", "--reviewed")
    assert reviewed.status == 2  # nothing is left to export
