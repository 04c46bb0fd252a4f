"""Which stages run, and the presets. This module does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rsa_caption.errors import check_choice
from rsa_caption.prompts import ONE_SENTENCE, PARAGRAPH


@dataclass(frozen=True, kw_only=True)
class Stages:
    """Which stages run around the search. The defaults are those of outputs that lack a setting.

    Attributes:
        cautious: Start from the literal caption, and add to it only where it fits another image.
        tidy: Cut openings such as "The image shows", and unconfirmed names, numbers and signs.
        checker: A listener, or its name, that decides `distinct` and confirms what is added.
        merge_copies: Count a photo and its copies as one image.
    """

    cautious: bool = False
    tidy: bool = False
    checker: Any = None
    merge_copies: bool = True


CHECKER = "siglip2"
CHAT_STAGES = Stages(cautious=True, tidy=True)  # of a chat model with no preset
CHECKED_STAGES = Stages(cautious=True, tidy=True, checker=CHECKER)  # of presets and whole captions


@dataclass(frozen=True)
class Preset:
    """A model for one job. `options` change its own, and `prompt` applies to a chat model."""

    model: str
    options: Mapping[str, Any]
    prompt: str


class _Default(str):
    """A default argument that can be told, by `is`, from the same text given by the caller."""


DEFAULT_MODEL = _Default("word")
DEFAULT_CONCURRENCY = 8  # requests to a server
DEFAULT_TIMEOUT = 300.0  # seconds

PRESETS = {
    "alt-text": Preset(
        model="HuggingFaceTB/SmolVLM-500M-Instruct",
        options={"max_characters": 125, "block_repeats": True},
        prompt=ONE_SENTENCE,
    ),
    "dataset": Preset(
        model="HuggingFaceTB/SmolVLM-500M-Instruct",
        options={"max_length": 70, "beam": 1, "block_repeats": True, "lexicon_weight": 0.0},
        prompt=PARAGRAPH,
    ),
}


def preset_name(name: str) -> str:
    """The name as `PRESETS` spells it."""
    name = name.lower().replace("_", "-")
    check_choice("preset", name, tuple(PRESETS))
    return name


def model_of(preset: str | None) -> str:
    """The model that is used if none is named."""
    return DEFAULT_MODEL if preset is None else PRESETS[preset_name(preset)].model
