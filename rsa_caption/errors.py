"""The one exception that bad input raises."""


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
