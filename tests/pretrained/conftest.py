from functools import cache

import pytest

from tests.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a kind of model to its folder."""
    return cache(lambda kind: save_tiny_model(kind, tmp_path_factory.mktemp(kind)))
