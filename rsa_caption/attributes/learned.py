"""Learned RSA (Monroe and Potts 2015): a log-linear speaker under layers of pragmatic reasoning.

S0(m | t, c) ∝ exp(θ · φ(t, m, c) - C(m))
L1(t | m, c) ∝ S0(m | t, c) P(t)
S1(m | t, c) ∝ L1(t | m, c) exp(-C(m))

The paper has no costs C and a flat prior P. Here both may be learned.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from rsa_caption.attributes import optimisers
from rsa_caption.attributes.encoding import Batch, Encoder, Placed, Settings
from rsa_caption.attributes.features import FeatureFunction
from rsa_caption.attributes.messages import (
    MAX_MESSAGES,
    MAX_WORDS,
    Messages,
    subsets,
    terms_for,
    types_in,
)
from rsa_caption.attributes.trials import Message, Trial, as_referent, type_of
from rsa_caption.errors import InputError, check_choice, check_range
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.rsa import literal_listener, pragmatic_speaker

KIND, VERSION = "attribute model", 1


class _Description(BaseModel):
    settings: Settings
    functions: list[str]
    names: list[str]


class LearnedRSA(nn.Module):
    """A speaker that learns which attributes to mention.

    `features` holds names of built-in families, and functions from a referent, a message and a
    `Context` to a mapping of names to values. `depth` 0 is S0, 1 is S1, and so on. Messages have
    from `min_size` to `max_size` words. `null_referent` adds a referent with no attributes.
    """

    def __init__(
        self,
        features: Sequence[str | FeatureFunction] = ("basic", "generation"),
        *,
        depth: int = 1,
        min_size: int = 1,
        max_size: int = 4,
        null_referent: bool = True,
        learn_costs: bool = False,
        learn_prior: bool = False,
    ) -> None:
        super().__init__()
        features = [features] if isinstance(features, str) or callable(features) else features
        families = tuple(f for f in features if not callable(f))
        self._functions = [f for f in features if callable(f)]
        self._settings = Settings(
            families, depth, min_size, max_size, null_referent, learn_costs, learn_prior
        )
        self.feature_names: list[str] = []
        self.weights = nn.Parameter(torch.zeros(0))  # one for each name

    def forward(self, trials: Sequence[Trial]) -> Tensor:
        """The log-probability of each trial's description."""
        result = self.weights.new_zeros(len(trials))
        for placed in self._encoder().encode(trials, described=True):
            result[placed.trials] = self._likelihood(placed, self.weights)
        return result

    def add_features(self, trials: Sequence[Trial]) -> Self:
        """Give each new feature of these trials a weight of zero. `fit` does so itself."""
        encoder = self._encoder(grow=True)
        list(encoder.encode(trials, described=True))
        self._adopt(self.weights, encoder.names)
        return self

    def fit(
        self,
        trials: Sequence[Trial],
        *,
        optimiser: str = "lbfgs",
        l2: float = 0.01,
        epochs: int = 10,
        learning_rate: float = 0.01,
        resample: int = 0,
        seed: int = 0,
    ) -> Self:
        """Maximise the descriptions' mean log-probability less l2 ‖θ‖² / 2, from the weights now.

        "lbfgs" takes all trials at once. The other arguments are for "adagrad", which takes one at
        a time, and with `resample` puts that many of the targets in place of its distractors.
        """
        check_choice("optimiser", optimiser, ("lbfgs", "adagrad"))
        check_range("l2", l2, 0, 1e6)
        check_range("learning_rate", learning_rate, 0, 1e3)
        for name, value in (("epochs", epochs), ("resample", resample), ("seed", seed)):
            check_range(name, value, 0, 2**32, whole=True)
        if not trials:
            raise InputError("there are no trials to learn from")
        if resample and optimiser != "adagrad":
            raise InputError("resample needs optimiser='adagrad'")
        encoder = self._encoder(grow=True)
        problem = optimisers.Problem(encoder, self._likelihood, self.weights.detach(), l2)
        with torch.enable_grad():
            if optimiser == "lbfgs":
                weights = optimisers.lbfgs(problem, trials)
            else:
                steps = optimisers.examples(trials, epochs, resample, seed)
                weights = optimisers.adagrad(problem, steps, learning_rate)
        self._adopt(weights, encoder.names)
        return self

    def speak(self, trial: Trial) -> dict[Message, float]:
        """The probability of each message on offer, shortest first."""
        ((_, messages, probs),) = self._distributions([trial])
        return {messages.spell(row, trial.words): p for row, p in enumerate(probs.tolist())}

    def predict(self, trials: Sequence[Trial], *, maximise: str = "accuracy") -> list[Message]:
        """For each trial, the message of highest expected "accuracy", "dice", or their "sum"."""
        check_choice("maximise", maximise, ("accuracy", "dice", "sum"))
        chosen: list[Message] = [()] * len(trials)
        for number, messages, probs in self._distributions(trials):
            merit = 0 * probs if maximise == "dice" else probs
            if maximise != "accuracy":
                merit = merit + messages.expected_dice(probs)
            chosen[number] = messages.spell(int(merit.argmax()), trials[number].words)
        return chosen

    def listen(
        self, message: Iterable[str], referents: Iterable[Iterable[str]], speaker: str | None = None
    ) -> list[float]:
        """L1's probability of each referent. The speaker could have described any of them."""
        heard = as_referent(message)
        scene = tuple(map(as_referent, referents))
        if not scene:
            raise InputError("a listener needs at least one referent")
        words, encoder = tuple(sorted(heard.union(*scene))), self._encoder()
        game = encoder.game(scene, words, speaker)
        number = {word: n for n, word in enumerate(words)}
        members = {tuple(sorted(number[word] for word in heard)): None}  # an ordered set
        for referent in scene:
            own = sorted(number[word] for word in referent)
            for subset in subsets(len(own), self._settings.min_size, self._settings.max_size):
                members[tuple(own[n] for n in subset)] = None
            if len(members) > MAX_MESSAGES or len(set(map(type_of, words))) > MAX_WORDS:
                raise InputError(
                    f"a listener takes at most {MAX_WORDS} types of attribute, and "
                    f"{MAX_MESSAGES:,} messages that are true of some referent"
                )
        batch = encoder.batch([game], Messages(list(members), terms_for(types_in(words)).kinds))
        with torch.no_grad():
            s0, _, belief = self._literal(batch, self.weights)
            return literal_listener(s0, belief)[0, : len(scene), 0].softmax(dim=0).tolist()

    def heaviest(self, count: int = 10) -> list[tuple[str, float]]:
        """The features whose weights are furthest from zero."""
        pairs = zip(self.feature_names, self.weights.tolist(), strict=True)
        return sorted((pair for pair in pairs if pair[1]), key=lambda pair: -abs(pair[1]))[:count]

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. It has the names of feature functions, not their code."""
        description = {
            "settings": asdict(self._settings),
            "functions": [getattr(f, "__name__", type(f).__name__) for f in self._functions],
            "names": self.feature_names,
        }
        save_tensors(Path(path), KIND, VERSION, {"weights": self.weights}, description)

    @classmethod
    def load(cls, path: str | Path, functions: Sequence[FeatureFunction] = ()) -> Self:
        """Read a saved model. Pass the feature functions that it was made with, if any."""
        if not Path(path).is_file():
            raise InputError(f"model {path} is not a file")
        tensors, fields = load_tensors(Path(path), KIND, VERSION)
        try:
            about = _Description.model_validate(fields)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{path} is damaged: its {field} is missing or invalid") from None
        weights = tensors.get("weights")
        if weights is None or weights.shape != (len(about.names),) or not weights.isfinite().all():
            raise InputError(f"{path} is damaged: it needs one finite weight for each feature")
        if len(functions) != len(about.functions):
            raise InputError(
                f"{path} was made with the feature functions {about.functions}: "
                "pass them to LearnedRSA.load"
            )
        options = asdict(about.settings)
        model = cls([*options.pop("families"), *functions], **options)
        model._adopt(weights.float(), about.names)
        return model

    def _encoder(self, grow: bool = False) -> Encoder:
        return Encoder(self._settings, self._functions, self.feature_names, grow)

    def _adopt(self, weights: Tensor, names: list[str]) -> None:
        self.feature_names = names
        self.weights = nn.Parameter(optimisers.padded(weights.detach(), len(names)))

    def _literal(self, batch: Batch, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Log S0 [game, referent, message], -C [game, 1, message] and log P [game, referent]."""
        terms = batch.messages.terms.to(weights)
        scores = batch.by_term(weights) @ terms
        if batch.by_message is not None:
            scores = scores + batch.by_message(weights)
        ease = scores.new_zeros(1, 1, 1)
        if batch.costs is not None:
            ease = -batch.costs(weights) @ terms
        if batch.barred is not None:
            ease = ease - batch.barred.to(weights)
        if batch.costs is not None or batch.barred is not None:
            scores = scores + ease
        belief = scores.new_zeros(1, 1) if batch.prior is None else batch.prior(weights)[..., 0]
        return scores.log_softmax(dim=-1), ease, belief

    def _top_speaker(self, batch: Batch, weights: Tensor) -> Tensor:
        """The last speaker's log-probabilities for each target, [game, message]."""
        speaker, ease, belief = self._literal(batch, weights)
        for layers_left in reversed(range(self._settings.depth)):
            listener = literal_listener(speaker, belief)
            speaker = pragmatic_speaker(ease, listener if layers_left else listener[:, :1], alpha=1)
        return speaker.select(1, 0)

    def _likelihood(self, placed: Placed, weights: Tensor) -> Tensor:
        return self._top_speaker(placed.batch, weights).take(placed.said.to(weights.device))

    def _distributions(self, trials: Sequence[Trial]) -> Iterator[tuple[int, Messages, Tensor]]:
        for placed in self._encoder().encode(trials, described=False):
            probs = self._top_speaker(placed.batch, self.weights.detach()).exp()
            for number, game in zip(placed.trials, placed.games, strict=True):
                yield number, placed.batch.messages, probs[game]
