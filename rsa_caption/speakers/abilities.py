"""A speaker's optional abilities, each with what stands in for it where a speaker lacks it."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.errors import InputError
from rsa_caption.features.protocol import Encoder
from rsa_caption.speakers.lexicon import ROUGH, Lexicon
from rsa_caption.speakers.protocol import (
    Batching,
    ChoosesBatching,
    Embeds,
    HasLexicon,
    KnowsItsLanguages,
    KnowsItsLimits,
    Loaded,
    Speaker,
    TakesPrompts,
)
from rsa_caption.speakers.whole import WholeSpeaker

AnySpeaker = Speaker[Any] | WholeSpeaker


def by_tokens(speaker: AnySpeaker, purpose: str) -> Speaker[Any]:
    """The speaker itself, if it runs a token at a time. Otherwise `purpose` is refused."""
    if isinstance(speaker, WholeSpeaker):
        speaker.refuse(purpose)
    return speaker


def batching_of(speaker: Speaker[Any], features: Tensor) -> Batching:
    """How the speaker asks to be run. By default everything follows the device."""
    if len(features) and isinstance(speaker, ChoosesBatching):
        return speaker.batching(features)
    return Batching()


def embeddings_of(speaker: AnySpeaker, features: Tensor) -> Tensor:
    """Vectors [image, feature] for finding look-alikes. By default, the flattened features."""
    if isinstance(speaker, Embeds):
        return speaker.embed(features)
    return features.reshape(len(features), -1).float()


def unfamiliar_of(speaker: AnySpeaker, features: Tensor) -> list[bool]:
    """Whether each image is unlike the speaker's training images. By default none is."""
    if isinstance(speaker, KnowsItsLimits):
        return speaker.is_unfamiliar(features)
    return [False] * len(features)


def lexicon_of(speaker: Speaker[Any]) -> Lexicon:
    """The speaker's lexicon. By default, a rough one that goes by S0 alone."""
    return speaker.lexicon if isinstance(speaker, HasLexicon) else ROUGH


def encoder_of(speaker: Speaker[Any]) -> Encoder:
    """The speaker's encoder. By default its `encode` method, with no cache."""
    return speaker.encoder if isinstance(speaker, Loaded) else _EncodeMethod(speaker)


def settings_of(speaker: AnySpeaker) -> dict[str, str]:
    """What shapes its captions, beside its weights and the decoding options. By default nothing."""
    return speaker.settings if isinstance(speaker, WholeSpeaker | Loaded) else {}


def prompt_of(speaker: AnySpeaker) -> str | None:
    """What a chat model is asked, unless a photo has a prompt of its own. None for any other."""
    return settings_of(speaker).get("prompt") if isinstance(speaker, TakesPrompts) else None


def asked(speaker: AnySpeaker, prompt: str) -> AnySpeaker:
    """A chat model under another prompt."""
    if not isinstance(speaker, WholeSpeaker | TakesPrompts):
        raise InputError("prompt is for chat models, such as smolvlm")
    return speaker.asked(prompt)


def writes_only_english(speaker: AnySpeaker) -> bool:
    """Whether it is known to. By default, only a chat model may be asked for another language."""
    is_known_to = isinstance(speaker, KnowsItsLanguages) and speaker.english_only
    return is_known_to or prompt_of(speaker) is None


class _EncodeMethod:
    """A speaker's `encode` as an `Encoder`. Its device is known once it has run."""

    read_size: int | None = None
    signature = None

    def __init__(self, speaker: Speaker[Any]) -> None:
        self._speaker = speaker
        self.device = torch.device("cpu")

    def shrink(self, picture: Image) -> Image:
        return picture

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Image]) -> Tensor:
        features = self._speaker.encode(pictures)
        self.device = features.device
        return features
