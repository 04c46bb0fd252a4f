"""The one exception that bad input raises, and the checks that raise it."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class InputError(ValueError):
    """A file, option or argument cannot be used. The message is one line that says why."""


def check_version(what: str, version: object, newest: int) -> None:
    """Refuse a stored format that this release cannot read."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{what} has no valid format version (found {version!r})")
    if version > newest:
        raise InputError(
            f"{what} has a newer format (version {version}; this release reads up to {newest}): "
            "upgrade rsa-caption"
        )


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_range(name: str, value: float, low: float, high: float, *, whole: bool = False) -> None:
    """Refuse a value outside [low, high], NaN included."""
    if not (isinstance(value, Integral if whole else Real) and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low} to {high:,}, not {value!r}")


@contextmanager
def needing_extra(what: str) -> Iterator[None]:
    """Goes around imports of the libraries that the extra `vlm` installs."""
    try:
        yield
    except ImportError:
        advice = 'run pip install ".[vlm]" in the checkout'
        raise InputError(f"{what} needs an extra: {advice}") from None
