import pytest

from rsa_caption.training.history import History


@pytest.fixture(autouse=True)
def no_curves(request, monkeypatch):
    """Drawing takes longer than these runs do, so only a test that asks for `curves` gets them."""
    if "curves" not in request.fixturenames:
        monkeypatch.setattr(History, "draw_curves", lambda self, path: None)


@pytest.fixture
def train(cli):
    common = ["--cache-dir", "cache", "--device", "cpu"]
    return lambda config, output: cli("train", config, "--output", output, *common)
