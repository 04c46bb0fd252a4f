"""Our own speaker as a model to train, and as one self-contained safetensors file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, FiniteFloat, ValidationError
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.devices import without_weights
from rsa_caption.digests import tensors_digest
from rsa_caption.errors import InputError
from rsa_caption.features.timm_encoder import EncoderSpec
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.options import Options
from rsa_caption.speakers.familiarity import Familiarity
from rsa_caption.speakers.lexicon import Lexicon
from rsa_caption.speakers.lstm import Dropout, LSTMDecoder, LSTMSizes, no_dropout
from rsa_caption.speakers.names import Level, find_checkpoint
from rsa_caption.speakers.normalising import normalise
from rsa_caption.speakers.vocabulary import CharVocabulary, TrainableVocabulary, WordVocabulary

KIND = "checkpoint"
VERSION = 4
# The tensors that are not the decoder's:
COMPONENTS = "familiarity.components"
LEXICON = ("lexicon.bias", "lexicon.down", "lexicon.up")
ENCODER = "encoder."  # before the name of each weight that fine-tuning changed


@dataclass(frozen=True)
class Checkpoint:
    """A decoder with all that it needs to run, and the decoding options that suit it.

    `decoder` is the LSTM, a `torch.nn.Module` whose parameters `loss` and `logits` have gradients
    for. To caption with what it has learnt, give `load` the file that `save_checkpoint` writes.
    """

    decoder: LSTMDecoder
    vocabulary: TrainableVocabulary
    encoder: EncoderSpec
    options: Options
    familiarity: Familiarity | None = None
    lexicon: Lexicon | None = None
    tuned_weights: Mapping[str, Tensor] = field(default_factory=dict)  # of the encoder, by name

    @property
    def tuning(self) -> str | None:
        """A digest of the tuned weights, or None if the encoder is as it was pretrained."""
        return tensors_digest(self.tuned_weights) if self.tuned_weights else None

    def loss(self, features: Tensor, captions: Sequence[str]) -> Tensor:
        """The mean negative log-likelihood of a symbol, in nats, given each caption's features."""
        symbols = self.symbols(captions)
        return summed_nll(self.logits(features, symbols), symbols) / symbols[:, 1:].count_nonzero()

    def symbols(self, captions: Sequence[str]) -> Tensor:
        """The normalised captions' ids [caption, position], from start to end, padded with 0."""
        if isinstance(captions, str) or not len(captions):
            raise InputError("captions must be a list of one or more texts")
        ids = [spelt(normalise(caption), self.vocabulary) for caption in captions]
        return pad_sequence(ids, batch_first=True).to(self.decoder.bias.device)

    def logits(
        self,
        features: Tensor,
        symbols: Tensor,
        feature_dropout: Dropout = no_dropout,
        dropout: Dropout = no_dropout,
    ) -> Tensor:
        """Logits [caption, position, symbol] for `symbols[:, 1:]`, each given those before it.

        Args:
            features: [caption, feature], as `Captioner.encode` gives them for each one's image.
            symbols: [caption, position], as the method `symbols` gives them.
            feature_dropout: A function such as `torch.nn.Dropout(0.3)`, for the features.
            dropout: The same for the symbols' embeddings and the LSTM's outputs.
        """
        decoder = self.decoder.train(torch.is_grad_enabled())  # cuDNN has no gradients otherwise
        if list(features.shape) != (shape := [len(symbols), decoder.sizes.features]):
            raise InputError(f"features must have the shape {shape}, not {list(features.shape)}")
        summary = decoder.summarise(features.to(symbols.device), feature_dropout)
        logits: Tensor = decoder(summary, symbols[:, :-1], dropout)
        return logits.float()


def spelt(caption: str, vocabulary: TrainableVocabulary) -> Tensor:
    """A normalised caption's ids [position], from the start symbol to the end symbol."""
    return torch.tensor([vocabulary.start, *vocabulary.encode(caption), vocabulary.end])


def summed_nll(logits: Tensor, symbols: Tensor) -> Tensor:
    """The captions' negative log-likelihood, from their `Checkpoint.logits`."""
    said, pad = symbols[:, 1:].flatten(), TrainableVocabulary.pad
    return cross_entropy(logits.flatten(0, 1), said, ignore_index=pad, reduction="sum")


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


def save_checkpoint(checkpoint: Checkpoint, path: str | Path) -> None:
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
    weights = checkpoint.decoder.state_dict()
    weights |= {ENCODER + name: tensor for name, tensor in checkpoint.tuned_weights.items()}
    if checkpoint.familiarity:
        weights[COMPONENTS] = checkpoint.familiarity.components
        description["least_cosine"] = checkpoint.familiarity.least_cosine
    if (lexicon := checkpoint.lexicon) and lexicon.reading:
        weights |= zip(LEXICON, (lexicon.bias, *lexicon.reading), strict=True)
        description["lexicon"] = dict(_LexiconWeights(**vars(lexicon)))
    halved = {name: tensor.half() for name, tensor in weights.items()}
    save_tensors(Path(path), KIND, VERSION, halved, description)


def load_checkpoint(model: str | Path) -> Checkpoint:
    """Read a shipped model by name, or any checkpoint by path, onto the CPU in float32."""
    path = find_checkpoint(model)
    weights, fields = load_tensors(path, KIND, VERSION)
    try:
        about = _Description.model_validate(fields)
    except ValidationError as error:
        part = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path} is damaged: its {part} is missing or invalid") from None
    if not about.options.built_in:
        raise InputError(f"{path} names a method that is code to import, which is never run")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged: some of its weights are not finite")
    try:
        return _assemble(about, {name: tensor.float() for name, tensor in weights.items()})
    except (KeyError, RuntimeError, ValueError):
        raise InputError(f"{path} is damaged: its weights do not fit its description") from None


def _assemble(about: _Description, weights: dict[str, Tensor]) -> Checkpoint:
    """Each part takes its own tensors out of `weights`, and the decoder gets the rest."""
    vocabulary: TrainableVocabulary
    if about.level == "char":
        vocabulary = CharVocabulary(about.symbols, about.words)
    else:
        vocabulary = WordVocabulary(about.words)
    of_encoder = [name for name in weights if name.startswith(ENCODER)]
    tuned = {name.removeprefix(ENCODER): weights.pop(name) for name in of_encoder}
    features, entries = about.sizes.features, len(about.words) + 1
    familiarity = lexicon = None
    if about.least_cosine is not None:
        components = weights.pop(COMPONENTS)
        if not components.numel() or components.shape[1:] != (features,):
            raise ValueError(COMPONENTS)
        familiarity = Familiarity(components, about.least_cosine)
    if about.lexicon:
        bias, down, up = map(weights.pop, LEXICON)
        rank, _ = up.shape
        if [bias.shape, down.shape, up.shape] != [(entries,), (features, rank), (rank, entries)]:
            raise ValueError(LEXICON)
        lexicon = Lexicon(about.words, bias, reading=(down, up), **dict(about.lexicon))
    with without_weights():
        decoder = LSTMDecoder(len(vocabulary), about.sizes).eval()
    decoder.load_state_dict(weights, assign=True)
    return Checkpoint(
        decoder, vocabulary, about.encoder, about.options, familiarity, lexicon, tuned
    )
