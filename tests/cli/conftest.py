from pathlib import Path

import pytest

from tests.photo_host import photo_host
from tests.toys import drawing


@pytest.fixture
def model_flags(trained, encoder_folder):
    model = ["--model", trained["word"], "--encoder", encoder_folder, "--length-penalty", 0]
    return [str(flag) for flag in [*model, "--cache-dir", "cache", "--device", "cpu"]]


@pytest.fixture
def caption(cli, model_flags):
    """The command, with three drawings in the folder `photos`."""
    Path("photos").mkdir()
    for name in ("red ball", "blue ball", "blue flag"):
        drawing(*name.split()).save(f"photos/{name}.png")
    return lambda *args: cli("caption", *model_flags, *args)


@pytest.fixture
def host():
    with photo_host() as server:
        yield server
