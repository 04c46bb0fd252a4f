"""The methods and attributes that a speaker may have, and the default for each."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from PIL.Image import Image
from torch import Tensor

from rsa_caption.devices import needing_memory
from rsa_caption.errors import InputError
from rsa_caption.features.protocol import Encoder
from rsa_caption.speakers.lexicon import ROUGH, Lexicon
from rsa_caption.speakers.protocol import Batching, Loaded, Speaker
from rsa_caption.speakers.whole import WholeSpeaker

AnySpeaker = Speaker[Any] | WholeSpeaker


def by_tokens(speaker: AnySpeaker, purpose: str) -> Speaker[Any]:
    """The speaker itself, if it runs a token at a time. Otherwise `purpose` is refused."""
    if isinstance(speaker, WholeSpeaker):
        speaker.refuse(purpose)
    return speaker


def batching_of(speaker: Speaker[Any], features: Tensor) -> Batching:
    """`batching(features)`: how to run a speaker whose rows are large, or are to be compiled.

    It is given at least one image. By default everything follows the device.
    """
    if len(features) and hasattr(speaker, "batching"):
        # A pretrained speaker runs its model once, to learn how large a row is.
        with needing_memory("one caption", advice="use a smaller model, or --device cpu"):
            return cast(Batching, speaker.batching(features))
    return Batching()


def embeddings_of(speaker: AnySpeaker, features: Tensor) -> Tensor:
    """`embed(features)`: vectors whose cosines say how alike images are. By default, flattened."""
    if hasattr(speaker, "embed"):
        return cast(Tensor, speaker.embed(features))
    return features.reshape(len(features), -1).float()


def unfamiliar_of(speaker: AnySpeaker, features: Tensor) -> list[bool]:
    """`is_unfamiliar(features)`: which images are unlike its training images. By default none."""
    if hasattr(speaker, "is_unfamiliar"):
        return cast(list[bool], speaker.is_unfamiliar(features))
    return [False] * len(features)


def lexicon_of(speaker: Speaker[Any]) -> Lexicon:
    """`lexicon`: how likely its words are to be true. The default goes by S0 alone."""
    return getattr(speaker, "lexicon", ROUGH)


def evidence_of(speaker: Speaker[Any], features: Tensor) -> Tensor:
    """Its lexicon's evidence for these images, which are embedded only if it reads them."""
    lexicon = lexicon_of(speaker)
    return lexicon.evidence(embeddings_of(speaker, features) if lexicon.reading else features)


def recalled(speaker: Speaker[Any], features: Tensor, symbols: Sequence[int]) -> Tensor | None:
    """`recall(features, symbols)`: their log S0 for one image, if a search left it behind."""
    return speaker.recall(features, symbols) if hasattr(speaker, "recall") else None


def encoder_of(speaker: AnySpeaker) -> Encoder:
    """The speaker's encoder. By default its `encode` method, with no cache."""
    return speaker.encoder if isinstance(speaker, WholeSpeaker | Loaded) else _EncodeMethod(speaker)


def settings_of(speaker: AnySpeaker) -> dict[str, str]:
    """What shapes its captions, beside its weights and the decoding options. By default nothing."""
    return speaker.settings if isinstance(speaker, WholeSpeaker | Loaded) else {}


def prompt_of(speaker: AnySpeaker) -> str | None:
    """What a chat model is asked, unless a photo has a prompt of its own. None for any other."""
    return settings_of(speaker).get("prompt") if hasattr(speaker, "asked") else None


def asked(speaker: AnySpeaker, prompt: str) -> AnySpeaker:
    """`asked(prompt)`: the same chat model, under another prompt."""
    if not hasattr(speaker, "asked"):
        raise InputError("prompt is for chat models, such as smolvlm")
    return cast(AnySpeaker, speaker.asked(prompt))


def writes_only_english(speaker: AnySpeaker) -> bool:
    """`english_only`: whether it ignores a request for a language. All but chat models do."""
    return getattr(speaker, "english_only", False) or prompt_of(speaker) is None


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
