"""Trials as tensors: sparse linear maps from the weights to scores, costs and priors."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsa_caption.attributes import features
from rsa_caption.attributes.features import Entries, FeatureFunction
from rsa_caption.attributes.messages import Messages, Numbers, messages_over, types_in
from rsa_caption.attributes.trials import Context, Message, Referent, Trial
from rsa_caption.errors import InputError, check_choice, check_range

MAX_DISTRACTORS = 100
MAX_DEPTH = 20
BATCH_CELLS = 2**20  # referents times messages, summed over a batch
BARRED = 1e4  # the cost of a message that is not on offer: finite, to keep NaN out of gradients

Block = NDArray[np.float64]  # [entry, (feature, column, value)]


@dataclass(frozen=True)
class Settings:
    """All that defines a learned model, bar its weights and the user's feature functions."""

    families: tuple[str, ...]
    depth: int
    min_size: int
    max_size: int
    null_referent: bool
    learn_costs: bool
    learn_prior: bool

    def __post_init__(self) -> None:
        for family in self.families:
            check_choice("a feature family", family, features.FAMILIES)
        check_range("depth", self.depth, 0, MAX_DEPTH, whole=True)
        check_range("min_size", self.min_size, 0, 64, whole=True)
        check_range("max_size", self.max_size, max(self.min_size, 1), 64, whole=True)


class Game(NamedTuple):
    """What a trial's probabilities depend on. Trials with the same game are computed once."""

    referents: tuple[Referent, ...]  # the target first, and no null referent
    words: Message
    speaker: str | None
    extra: Numbers | None = None  # a description of a size that is not otherwise on offer


class Linear(NamedTuple):
    """A sparse linear function of the weights."""

    features: Tensor
    places: Tensor  # in the flattened result
    values: Tensor
    shape: tuple[int, ...]

    def __call__(self, weights: Tensor) -> Tensor:
        parts = weights.index_select(0, self.features.to(weights.device)) * self.values.to(weights)
        total = weights.new_zeros(math.prod(self.shape))
        return total.scatter_add(0, self.places.to(weights.device), parts).view(self.shape)


class Batch(NamedTuple):
    """Games with equally many referents, and the same pattern of messages."""

    messages: Messages
    by_term: Linear  # [game, referent, term]
    by_message: Linear | None  # [game, referent, message]
    costs: Linear | None  # [game, 1, term]
    prior: Linear | None  # [game, referent, 1]
    barred: Tensor | None  # [game, 1, message]


class Placed(NamedTuple):
    """A batch, and where the trials are in it."""

    batch: Batch
    trials: list[int]  # their numbers in the list that was encoded
    games: list[int]  # each one's game
    said: Tensor  # each one's description, if asked for, in the flattened [game, message]


class Encoder:
    """Encodes trials. New features are added to its `names` if `grow`, or else left out."""

    def __init__(
        self, settings: Settings, functions: Sequence[FeatureFunction], names: list[str], grow: bool
    ) -> None:
        self.settings, self.functions, self.grow = settings, functions, grow
        self.names = list(names)
        self.numbers = {name.casefold(): number for number, name in enumerate(names)}
        self.block = lru_cache(maxsize=2**16)(self._block)
        self.types_of = lru_cache(maxsize=2**16)(features.types_of)

    def encode(self, trials: Sequence[Trial], described: bool) -> Iterator[Placed]:
        """Sort the trials into batches. If `described`, each one's description is on offer."""
        sizes = self.settings.min_size, self.settings.max_size
        said = [_numbered(trial) if described else None for trial in trials]
        alike: dict[tuple[Numbers, int], dict[Game, list[int]]] = defaultdict(dict)
        for number, trial in enumerate(trials):
            if len(trial.words) < sizes[0]:
                raise InputError(f"a target has too few attributes for a message: {trial.words}")
            usual = messages_over(trial.words, *sizes)
            game = self.game((trial.target, *trial.distractors), trial.words, trial.speaker)
            if described and said[number] not in usual.index:
                game = game._replace(extra=said[number])
            alike[usual.kinds, len(game.referents)].setdefault(game, []).append(number)
        for (_, referents), members in alike.items():
            games = list(members)
            step = BATCH_CELLS // ((referents + 1) * len(messages_over(games[0].words, *sizes))) + 1
            for start in range(0, len(games), step):
                some = games[start : start + step]
                extra = tuple(sorted({game.extra for game in some if game.extra is not None}))
                messages = messages_over(some[0].words, *sizes, extra)
                numbers = [number for game in some for number in members[game]]
                rows = [row for row, game in enumerate(some) for _ in members[game]]
                cells = [
                    row * len(messages) + messages.index[message]
                    for row, number in zip(rows, numbers, strict=True)
                    if (message := said[number]) is not None
                ]
                yield Placed(self.batch(some, messages, extra), numbers, rows, torch.tensor(cells))

    def game(self, referents: tuple[Referent, ...], words: Message, speaker: str | None) -> Game:
        """Without the speaker, if no feature asks who it is."""
        if len(referents) > MAX_DISTRACTORS + 1:
            raise InputError(f"a learned model takes at most {MAX_DISTRACTORS} distractors a trial")
        personal = self.functions or "speaker" in self.settings.families
        return Game(referents, words, speaker if personal else None)

    def batch(
        self, games: Sequence[Game], messages: Messages, extra: tuple[Numbers, ...] = ()
    ) -> Batch:
        """The last of `messages` are the `extra` ones, each on offer in its own games only."""
        settings, terms = self.settings, len(messages.terms)
        null: tuple[Referent, ...] = (frozenset(),) * settings.null_referent
        shape = len(games), len(games[0].referents + null)
        everyone = [(game, n, r) for game in games for n, r in enumerate(game.referents + null)]
        by_term = _linear([self._by_term(*place) for place in everyone], (*shape, terms))
        by_message = costs = prior = barred = None
        if self.functions or "context" in settings.families:
            rows = [row for game in games for row in self._by_message(game, null, messages)]
            by_message = _linear(rows, (*shape, len(messages)))
        if settings.learn_costs or "speaker" in settings.families:
            costs = _linear([self._costs(game) for game in games], (len(games), 1, terms))
        if settings.learn_prior:
            rows = [[self.block(features.salience, referent)] for _, _, referent in everyone]
            prior = _linear(rows, (*shape, 1))
        if any(game.extra != message for game in games for message in extra):
            foreign = torch.tensor([[game.extra != message for message in extra] for game in games])
            barred = torch.zeros(len(games), 1, len(messages))
            barred[:, 0, -len(extra) :] = BARRED * foreign
        return Batch(messages, by_term, by_message, costs, prior, barred)

    def _by_term(self, game: Game, number: int, referent: Referent) -> list[Block]:
        families, words, blocks = self.settings.families, game.words, []
        if "basic" in families:
            blocks += [self.block(features.basic, own, words) for own in sorted(referent)]
        if "generation" in families:
            blocks.append(self.block(features.generation, self.types_of(referent), types_in(words)))
        if "context" in families and number < len(game.referents):
            others = game.referents[:number] + game.referents[number + 1 :]
            blocks.append(self.block(features.context, referent, others, words))
        return blocks

    def _by_message(
        self, game: Game, null: tuple[Referent, ...], messages: Messages
    ) -> list[list[Block]]:
        rows: list[list[Block]] = [[] for _ in game.referents + null]
        if "context" in self.settings.families and len(game.referents) > 1:
            for row, block in enumerate(self._singling(game.referents, game.words, messages)):
                rows[row].append(block)
        if self.functions:
            context = Context(tuple(sorted(game.referents, key=sorted)), game.speaker)
            spelt = [frozenset(messages.spell(m, game.words)) for m in range(len(messages))]
            for blocks, referent in zip(rows, game.referents + null, strict=True):
                blocks += [self._block(_own, f, referent, spelt, context) for f in self.functions]
        return rows

    def _singling(
        self, referents: tuple[Referent, ...], words: Message, messages: Messages
    ) -> list[Block]:
        return [
            self.block(_singling, tuple(np.flatnonzero(row).tolist()))
            for row in features.singles_out(referents, words, messages)
        ]

    def _costs(self, game: Game) -> list[Block]:
        types = types_in(game.words)
        blocks = [self.block(features.costs, types)] if self.settings.learn_costs else []
        if "speaker" in self.settings.families and game.speaker is not None:
            blocks.append(self.block(features.habits, game.speaker, types))
        return blocks

    def _block(self, source: Callable[..., Entries], *arguments: Any) -> Block:
        entries = []
        for name, column, value in source(*arguments):
            number = self.numbers.get(name.casefold())
            if number is None and self.grow:
                number = self.numbers[name.casefold()] = len(self.names)
                self.names.append(name)
            if number is not None:
                entries.append((number, column, value))
        return np.array(entries, dtype=float).reshape(-1, 3)


def _singling(columns: Numbers) -> Entries:
    return (("singles out", column, 1) for column in columns)


def _own(
    function: FeatureFunction, referent: Referent, messages: list[frozenset[str]], context: Context
) -> Entries:
    for column, message in enumerate(messages):
        for name, value in function(referent, message, context).items():
            if not (isinstance(name, str) and math.isfinite(value)):
                raise InputError(f"a feature needs a name and a finite value: {name!r} is {value}")
            if value:
                yield name, column, value


def _linear(rows: Sequence[Sequence[Block]], shape: tuple[int, ...]) -> Linear:
    entries = np.concatenate([np.empty((0, 3)), *(block for row in rows for block in row)])
    starts = np.repeat(np.arange(len(rows)) * shape[-1], [sum(map(len, row)) for row in rows])
    return Linear(
        torch.from_numpy(entries[:, 0].astype(np.int64)),
        torch.from_numpy(entries[:, 1].astype(np.int64) + starts),
        torch.from_numpy(entries[:, 2].astype(np.float32)),
        shape,
    )


def _numbered(trial: Trial) -> Numbers:
    if trial.description is None:
        raise InputError("a trial to learn from needs a description")
    if foreign := sorted(set(trial.description).difference(trial.words)):
        raise InputError(f"a description says {foreign[0]!r}, which its target does not have")
    return tuple(n for n, word in enumerate(trial.words) if word in trial.description)
