from pathlib import Path

import pytest

from rsa_caption.pipeline import captioner
from tests.served.stand_ins import COLOURS, Checker, Server
from tests.toys import drawing


@pytest.fixture(autouse=True)
def listeners_loaded(monkeypatch):
    """Any listener's name gives the stand-in. Pauses are short, and there is no key."""
    names = []

    def load_listener(name, *args):
        names.append(name)
        return Checker()

    monkeypatch.setattr(captioner, "load_listener", load_listener)
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return names


@pytest.fixture
def serve():
    servers = []

    def start(*args, **settings):
        servers.append(Server(*args, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def caption(cli):
    """The command, on a ball of each colour in the folder `photos`."""
    Path("photos").mkdir()
    for colour in COLOURS:
        drawing(colour, "ball").save(f"photos/{colour}.png")

    def run(url, *flags, cache="cache"):
        served = ["--server", url, "--model", "big", "--cache-dir", cache, "--device", "cpu"]
        return cli("caption", "photos", *served, "--format", "jsonl", *flags)

    return run
