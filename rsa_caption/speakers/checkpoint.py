"""A trained speaker as one self-contained safetensors file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, FiniteFloat, ValidationError
from torch import Tensor

from rsa_caption.devices import without_weights
from rsa_caption.errors import InputError
from rsa_caption.features.timm_encoder import EncoderSpec
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.options import Options
from rsa_caption.speakers.familiarity import Familiarity
from rsa_caption.speakers.lexicon import Lexicon
from rsa_caption.speakers.lstm import LSTMDecoder, LSTMSizes
from rsa_caption.speakers.names import Level, find_checkpoint
from rsa_caption.speakers.vocabulary import (
    CharVocabulary,
    TrainableVocabulary,
    WordVocabulary,
)

KIND = "checkpoint"
VERSION = 4
# The tensors that are not the decoder's:
COMPONENTS = "familiarity.components"
LEXICON = ("lexicon.bias", "lexicon.down", "lexicon.up")


@dataclass(frozen=True)
class Checkpoint:
    """A decoder with all that it needs to run, and the decoding options that suit it."""

    decoder: LSTMDecoder
    vocabulary: TrainableVocabulary
    encoder: EncoderSpec
    options: Options
    familiarity: Familiarity | None = None
    lexicon: Lexicon | None = None


class _LexiconWeights(BaseModel):
    s0_weight: FiniteFloat
    calibration: tuple[FiniteFloat, FiniteFloat]


class _Description(BaseModel):
    level: Level
    symbols: list[str]
    words: list[str]
    sizes: LSTMSizes
    encoder: EncoderSpec
    options: Options
    least_cosine: FiniteFloat | None = None
    lexicon: _LexiconWeights | None = None


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write the checkpoint atomically, with float16 weights."""
    vocabulary = checkpoint.vocabulary
    description: dict[str, Any] = {
        "level": vocabulary.level,
        "symbols": vocabulary.symbols,
        "words": vocabulary.words,
        "sizes": asdict(checkpoint.decoder.sizes),
        "encoder": asdict(checkpoint.encoder),
        "options": asdict(checkpoint.options),
    }
    weights = {name: tensor.half() for name, tensor in checkpoint.decoder.state_dict().items()}
    if checkpoint.familiarity:
        weights[COMPONENTS] = checkpoint.familiarity.components.half()
        description["least_cosine"] = checkpoint.familiarity.least_cosine
    if (lexicon := checkpoint.lexicon) and lexicon.reading:
        tensors = (lexicon.bias, *lexicon.reading)
        weights |= {name: t.half().contiguous() for name, t in zip(LEXICON, tensors, strict=True)}
        description["lexicon"] = {
            name: vars(lexicon)[name] for name in _LexiconWeights.model_fields
        }
    save_tensors(path, KIND, VERSION, weights, description)


def load_checkpoint(model: str | Path) -> Checkpoint:
    """Read a shipped model by name, or any checkpoint by path, onto the CPU in float32."""
    path = find_checkpoint(model)
    weights, fields = load_tensors(path, KIND, VERSION)
    try:
        about = _Description.model_validate(fields)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path} is damaged: its {field} is missing or invalid") from None
    if not about.options.built_in:
        raise InputError(f"{path} names a method that is code to import, which is never run")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged: some of its weights are not finite")
    vocabulary = _vocabulary_of(about)
    lexicon = _lexicon_of(about, [weights.pop(name, torch.empty(0)) for name in LEXICON], path)
    familiarity = _familiarity_of(about, weights.pop(COMPONENTS, None), path)
    try:
        with without_weights():
            decoder = LSTMDecoder(len(vocabulary), about.sizes)
        decoder.load_state_dict({name: w.float() for name, w in weights.items()}, assign=True)
    except (RuntimeError, ValueError):
        raise InputError(f"{path} is damaged: its weights do not fit its description") from None
    decoder.eval()
    return Checkpoint(decoder, vocabulary, about.encoder, about.options, familiarity, lexicon)


def _lexicon_of(about: _Description, tensors: list[Tensor], path: Path) -> Lexicon | None:
    if about.lexicon is None:
        return None
    bias, down, up = (tensor.float() for tensor in tensors)
    entries = len(about.words) + 1
    rank = down.numel() // max(1, about.sizes.features)
    expected = [(entries,), (about.sizes.features, rank), (rank, entries)]
    if [bias.shape, down.shape, up.shape] != expected:
        raise InputError(f"{path} is damaged: its lexicon does not fit it")
    return Lexicon(about.words, bias, reading=(down, up), **dict(about.lexicon))


def _familiarity_of(
    about: _Description, components: Tensor | None, path: Path
) -> Familiarity | None:
    if about.least_cosine is None:
        return None
    if (
        components is None
        or not components.numel()
        or components.shape[1:] != (about.sizes.features,)
    ):
        raise InputError(f"{path} is damaged: its summary of the training photos does not fit it")
    return Familiarity(components.float(), about.least_cosine)


def _vocabulary_of(about: _Description) -> TrainableVocabulary:
    if about.level == "char":
        return CharVocabulary(about.symbols, about.words)
    return WordVocabulary(about.words)
