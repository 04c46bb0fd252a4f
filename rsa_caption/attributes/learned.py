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
from rsa_caption.attributes.batches import Batch
from rsa_caption.attributes.encoding import Settings, TrialEncoder
from rsa_caption.attributes.features import FeatureFunction
from rsa_caption.attributes.messages import Messages, subsets, terms_for, types_in
from rsa_caption.attributes.trials import (
    MAX_MESSAGES,
    MAX_WORDS,
    Message,
    Referent,
    Trial,
    as_referent,
)
from rsa_caption.errors import InputError, check_choice, check_range
from rsa_caption.io.storage import load_tensors, save_tensors
from rsa_caption.rsa import literal_listener

KIND = "attribute model"
VERSION = 1


class _Description(BaseModel):
    settings: Settings
    functions: list[str]
    names: list[str]


class LearnedRSA(nn.Module):
    """A speaker that learns which attributes to mention.

    Args:
        features: Names of built-in families ("basic", "generation", "context", "speaker"), and
            functions from a referent, a message and a `Context` to a mapping of names to values.
        depth: Layers of pragmatic reasoning: 0 is S0, 1 is S1, and so on.
        min_size: The fewest words in a message.
        max_size: The most words in a message.
        null_referent: Add a referent with no attributes to every context.
        learn_costs: Learn the cost C of each type of attribute, pair of types and message size.
        learn_prior: Learn what each attribute adds to a referent's log prior.

    Attributes:
        settings: The arguments, without the feature functions.
        feature_names: The features that training has met.
        weights: One for each name.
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
        if isinstance(features, str) or callable(features):
            features = [features]
        families = tuple(f for f in features if not callable(f))
        self._functions = [f for f in features if callable(f)]
        self.settings = Settings(
            families, depth, min_size, max_size, null_referent, learn_costs, learn_prior
        )
        self.feature_names: list[str] = []
        self.weights = nn.Parameter(torch.zeros(0))

    def forward(self, trials: Sequence[Trial]) -> Tensor:
        """The log-probability of each trial's description."""
        result = self.weights.new_zeros(len(trials))
        for batch in self.encoder().encode(trials, described=True):
            result[batch.trials] = batch.likelihood(self.weights)
        return result

    def add_features(self, trials: Sequence[Trial]) -> Self:
        """Give each new feature of these trials a weight of zero. `fit` does so itself."""
        self._encode_for_training(trials)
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

        Args:
            trials: Each with a description.
            optimiser: "lbfgs" takes all trials at each step, and "adagrad" one.
            l2: The weight of the penalty.
            epochs: Passes over the trials, for "adagrad".
            learning_rate: For "adagrad".
            resample: For "adagrad", so many random targets replace a trial's distractors.
            seed: For "adagrad", of the order of the trials and of the resampling.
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
        with torch.enable_grad():
            if optimiser == "lbfgs":
                batches = self._encode_for_training(trials)
                self.weights.data = optimisers.lbfgs(batches, self.weights.data, l2)
            else:
                encoder = self.encoder(grow=True)
                steps = optimisers.examples(trials, epochs, resample, seed)
                weights = optimisers.adagrad(encoder, steps, self.weights.data, l2, learning_rate)
                self.set_weights(weights, encoder.names)
        return self

    def distributions(self, trials: Sequence[Trial]) -> Iterator[tuple[int, Messages, Tensor]]:
        """In any order, each trial's number, the messages on offer and their probabilities."""
        for batch in self.encoder().encode(trials, described=False):
            probs = batch.top_speaker(self.weights.detach()).exp()
            for number, game in zip(batch.trials, batch.games, strict=True):
                yield number, batch.messages, probs[game]

    def speak(self, trial: Trial) -> dict[Message, float]:
        """The probability of each message on offer, shortest first."""
        ((_, messages, probs),) = self.distributions([trial])
        return {messages.spell(number, trial.words): p for number, p in enumerate(probs.tolist())}

    def predict(self, trials: Sequence[Trial], *, maximise: str = "accuracy") -> list[Message]:
        """For each trial, the message of highest expected "accuracy", "dice", or their "sum"."""
        check_choice("maximise", maximise, ("accuracy", "dice", "sum"))
        chosen: list[Message] = [()] * len(trials)
        for number, messages, probs in self.distributions(trials):
            merit = probs if maximise == "accuracy" else messages.expected_dice(probs)
            if maximise == "sum":
                merit += probs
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
        words = tuple(sorted(heard.union(*scene)))
        encoder = self.encoder()
        game = encoder.game(scene, words, speaker)
        batch = encoder.batch({game: []}, _alternatives(heard, scene, words, self.settings))
        s0, _, prior = batch.literal_layer(self.weights.detach())
        l1 = literal_listener(s0, prior)[0]  # [referent, message]
        # The message that was heard is the first. The null referent, if any, is left out.
        return l1[: len(scene), 0].softmax(dim=0).tolist()

    def heaviest(self, count: int = 10) -> list[tuple[str, float]]:
        """The features whose weights are furthest from zero."""
        pairs = zip(self.feature_names, self.weights.tolist(), strict=True)
        used = [(name, weight) for name, weight in pairs if weight != 0]
        return sorted(used, key=lambda pair: -abs(pair[1]))[:count]

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. It has the names of feature functions, not their code."""
        description = {
            "settings": asdict(self.settings),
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
        arguments = asdict(about.settings)
        model = cls([*arguments.pop("families"), *functions], **arguments)
        return model.set_weights(weights.float(), about.names)

    def encoder(self, grow: bool = False) -> TrialEncoder:
        """What turns trials into tensors for this model. If `grow`, it numbers new features too."""
        return TrialEncoder(self.settings, self._functions, self.feature_names, grow)

    def set_weights(self, weights: Tensor, names: list[str]) -> Self:
        """Replace the features. Those past the end of `weights` get a weight of zero."""
        self.feature_names = names
        self.weights = nn.Parameter(optimisers.padded(weights.detach(), len(names)))
        return self

    def _encode_for_training(self, trials: Sequence[Trial]) -> list[Batch]:
        encoder = self.encoder(grow=True)
        batches = list(encoder.encode(trials, described=True))
        self.set_weights(self.weights, encoder.names)
        return batches


def _alternatives(
    heard: Referent, scene: Sequence[Referent], words: Message, settings: Settings
) -> Messages:
    """The message that was heard, then every other that is true of some referent."""
    number_of = {word: number for number, word in enumerate(words)}
    said, *referents = (sorted(number_of[word] for word in each) for each in (heard, *scene))
    type_count = len(set(types_in(words)))
    members = {tuple(said): None}  # an ordered set
    for own in referents:
        for subset in subsets(len(own), settings.min_size, settings.max_size):
            members[tuple(own[n] for n in subset)] = None
        if len(members) > MAX_MESSAGES or type_count > MAX_WORDS:
            raise InputError(
                f"a listener takes at most {MAX_WORDS} types of attribute, and "
                f"{MAX_MESSAGES:,} messages that are true of some referent"
            )
    return Messages(list(members), terms_for(types_in(words)).kinds)
