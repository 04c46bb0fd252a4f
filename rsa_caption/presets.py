"""A preset is a model with the prompt, options and stages that suit one job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rsa_caption.errors import check_choice
from rsa_caption.prompts import ONE_SENTENCE, PARAGRAPH
from rsa_caption.stage_settings import Stages


@dataclass(frozen=True)
class Preset:
    """`options` are changes to the model's own, and `prompt` applies to a chat model."""

    model: str
    options: Mapping[str, Any]
    stages: Stages
    prompt: str


class _Default(str):
    """A default argument that can be told, by `is`, from the same text given by the caller."""


DEFAULT_MODEL = _Default("word")
CHAT_STAGES = Stages(cautious=True, tidy=True)  # of a chat model with no preset
DEFAULT_CONCURRENCY = 8  # requests to a server
DEFAULT_TIMEOUT = 300.0  # seconds
CHECKER = "siglip2"  # of the presets, and of any speaker of whole captions
WHOLE_STAGES = Stages(cautious=True, tidy=True, checker=CHECKER)

PRESETS = {
    "alt-text": Preset(
        model="HuggingFaceTB/SmolVLM-500M-Instruct",
        options={"max_characters": 125, "block_repeats": True},
        stages=Stages(cautious=True, tidy=True, checker=CHECKER),
        prompt=ONE_SENTENCE,
    ),
    "dataset": Preset(
        model="HuggingFaceTB/SmolVLM-500M-Instruct",
        options={"max_length": 70, "beam": 1, "block_repeats": True, "lexicon_weight": 0.0},
        stages=Stages(cautious=True, tidy=True, checker=CHECKER),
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
