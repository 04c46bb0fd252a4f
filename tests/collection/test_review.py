"""The server of `review`, asked over its own socket."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsa_caption.collection.page.entries import Entries
from rsa_caption.collection.review.listing import Query, select
from tests.collection.browsing import on_disk, serving, write_output
from tests.reviewer import shown_rows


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

    def item(self, query):
        return json.loads(self.ask(f"/TOKEN/items?{query}")[1])["items"][0]

    def correction(self, query="page=1"):
        item = self.item(query)
        return {"id": item["id"], "seen": item["caption"], "caption": "new", "status": "edited"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    output = write_output(tmp_path_factory.mktemp("review"))
    with serving(output) as server:
        yield Client(output, server.address)


def test_its_own_page_is_answered_on_loopback(client):
    assert client.address.hostname == "127.0.0.1"
    origin = f"http://{client.address.netloc}"
    sent = client.correction("show=failed")
    assert client.ask("/TOKEN/corrections", sent, Origin=origin)[0] == 200
    assert on_disk(client.output, "notes.png") == ("new", "edited")
    number = client.item("page=1")["photo"]["picture"]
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
    number = client.item("find=notes")["photo"]["picture"]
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
    assert client.ask("/TOKEN/corrections", client.correction() | change)[0] == status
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


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=30, max_size=90))
def test_going_on_by_id_shows_every_row_once_whichever_are_approved_on_the_way(choices):
    records = [
        {"image": f"{n}.png", "group": 1, "review": ["copy"] if is_doubtful else []}
        for n, (is_doubtful, _) in enumerate(choices)
    ]
    ids = [str(number) for number in range(len(records))]
    shown = []
    at = ""
    while at is not None:
        listing = select(Entries(records, ids), Query(show="open", at=at))
        on_page = [entry.id for entry in listing.entries]
        for number in map(int, on_page[on_page.index(listing.at) :]):
            shown.append(number)
            if choices[number][1]:
                records[number]["status"] = "approved"
        at = listing.after
    assert shown == sorted(range(len(records)), key=lambda number: not choices[number][0])
