"""A program that follows a release's user docs keeps working."""

import json
import re
from pathlib import Path

import pytest

from tests.surface import public_surface

RELEASES = sorted((Path(__file__).parent / "frozen").glob("surface-*.json"))
# The default model is the best one that ships, so it may change. CHANGELOG.md says when it does.
DEFAULT_MODEL = re.compile(r"(--model|--listener|model|\*models)=(None|'[\w-]+'|\('[\w-]+',\))")


def with_any_model(arguments):
    return [DEFAULT_MODEL.sub(r"\1=any", argument) for argument in arguments]


def still_takes(old, new):
    """Whether every call that fits the `old` arguments fits the `new` ones, and means the same."""
    old_by_place, new_by_place = ([a for a in each if a[0] != "*"] for each in (old, new))
    by_name = {name.lstrip("*") for argument in new for name in (argument, argument.split("=")[0])}
    old_names = {argument.split("=")[0].lstrip("*") for argument in old}
    added = [a for a in new if a.split("=")[0].lstrip("*") not in old_names]
    return (
        [a.split("=")[0] for a in new_by_place[: len(old_by_place)]]
        == [a.split("=")[0] for a in old_by_place]
        and all(argument.lstrip("*") in by_name for argument in old)
        and all("=" in argument or argument.startswith("**") for argument in added)
    )


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (["a", "b=1", "c=2", "*k=0", "*more=None"], True),
        (["a=5", "b=1", "k=0"], True),
        (["b=1", "a", "*k=0"], False),
        (["a", "b=2", "*k=0"], False),
        (["a", "b=1"], False),
        (["a", "b=1", "*k=0", "*needed"], False),
    ],
)
def test_the_comparison_itself(new, expected):
    assert still_takes(["a", "b=1", "*k=0"], new) == expected


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_that_was_released_is_gone(release):
    now = public_surface()
    for name, arguments in json.loads(release.read_text()).items():
        assert name in now
        if arguments is None:
            continue
        old, new = with_any_model(arguments), with_any_model(now[name])
        if name.startswith("rsa-caption "):
            assert set(old) - set(new) == set(), name
        else:
            assert still_takes(old, new), name
