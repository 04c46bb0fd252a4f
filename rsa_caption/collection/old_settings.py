"""Settings files of format 1, which do not say what was given and what was a default.

That is worked out from the defaults of the release that wrote them. These values never change.
"""

from typing import Any

ALIASES = {"10f656b5f65c": "char", "8cb26cf5aa00": "word", "c1b0bdd37a21": "smolvlm"}  # by digest

_COMMON = {
    "method": "rsa",
    "prior": None,
    "belief": "carried",
    "prefix": "",
    "length_penalty": 1,
    "n_best": 1,
    "known_words": True,
    "emitter_weight": 0.5,
    "evenness": 0.4,
    "seed": 0,
    "max_characters": None,
}
_NAMES = (
    *("alpha", "final_alpha", "listener_rationality", "beam"),
    *("cutoff", "drop_below", "repeat_penalty", "max_length"),
)
_SHIPPED = {
    "char": dict(zip(_NAMES, (1, 0.15, 0.5, 10, 0.3, 0, 3, 100), strict=True)),
    "word": dict(zip(_NAMES, (1, 1, 0.3, 5, 0.02, 0.05, 3, 20), strict=True)),
}
_PRETRAINED = dict(zip(_NAMES, (10, 3, 0.1, 3, 0.1, 0.1, 0, 30), strict=True)) | {
    "prompt": "Write alt text for this image in one short sentence."
}


def upgraded(content: dict[str, Any], is_pretrained: bool) -> dict[str, Any]:
    """The content with `given` and `model_alias` added."""
    settings = content["settings"]
    alias = ALIASES.get(settings.get("model"))
    defaults: dict[str, Any] = {}  # a user's checkpoint holds its own, which no release changes
    if alias in _SHIPPED:
        defaults = _COMMON | _SHIPPED[alias]
    elif is_pretrained:
        defaults = _COMMON | _PRETRAINED
    if settings.get("exact"):
        defaults["drop_below"] = 0
    given = [
        name
        for name, value in settings.items()
        if name != "model" and (name not in defaults or value != defaults[name])
    ]
    return content | {"given": given, "model_alias": alias}
