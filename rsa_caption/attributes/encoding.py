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
from rsa_caption.attributes.batches import Batch, EncodedTrials, Linear
from rsa_caption.attributes.features import Entries, FeatureFunction, types_of
from rsa_caption.attributes.messages import Messages, Numbers, messages_over, types_in
from rsa_caption.attributes.trials import Context, Message, Referent, Trial
from rsa_caption.errors import InputError, check_choice, check_range

MAX_DISTRACTORS = 100
MAX_DEPTH = 20
BATCH_CELLS = 2**20  # referents times messages, summed over a batch
BARRED = 1e4  # the cost of a message that is not on offer: finite, to keep NaN out of gradients

# Some of a sparse map's entries, [entry, (feature, column, value)], for one referent or game.
Block = NDArray[np.float64]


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


TrialsByGame = dict[Game, list[tuple[int, Numbers | None]]]  # each trial's number and description


class TrialEncoder:
    """Encodes trials. New features are added to its `names` if `grow`, or else left out."""

    def __init__(
        self, settings: Settings, functions: Sequence[FeatureFunction], names: list[str], grow: bool
    ) -> None:
        self.settings = settings
        self.functions = functions
        self.grow = grow
        self.names = list(names)
        self.numbers = {name.casefold(): number for number, name in enumerate(names)}
        self.block = lru_cache(maxsize=2**16)(self._block)

    def encode(self, trials: Sequence[Trial], described: bool) -> Iterator[EncodedTrials]:
        """Sort the trials into batches. If `described`, each one's description is on offer."""
        alike: dict[tuple[Numbers, int], TrialsByGame] = defaultdict(dict)  # may share a batch
        for number, trial in enumerate(trials):
            said = _numbered(trial) if described else None
            if len(trial.words) < self.settings.min_size:
                raise InputError(f"a target has too few attributes for a message: {trial.words}")
            usual = self._messages(trial.words)
            game = self.game((trial.target, *trial.distractors), trial.words, trial.speaker)
            if said is not None and said not in usual.index:
                game = game._replace(extra=said)
            alike[usual.kinds, len(game.referents)].setdefault(game, []).append((number, said))

        for by_game in alike.values():
            games = list(by_game)
            cells = (len(games[0].referents) + 1) * len(self._messages(games[0].words))
            per_batch = BATCH_CELLS // cells + 1
            for start in range(0, len(games), per_batch):
                yield self._encode_games(games[start : start + per_batch], by_game)

    def _messages(self, words: Message, extra: tuple[Numbers, ...] = ()) -> Messages:
        return messages_over(words, self.settings.min_size, self.settings.max_size, extra)

    def _encode_games(self, games: Sequence[Game], by_game: TrialsByGame) -> EncodedTrials:
        extra = tuple(sorted({game.extra for game in games if game.extra is not None}))
        messages = self._messages(games[0].words, extra)
        trial_numbers = []
        game_numbers = []
        cells = []
        for game_number, game in enumerate(games):
            for trial_number, said in by_game[game]:
                trial_numbers.append(trial_number)
                game_numbers.append(game_number)
                if said is not None:
                    cells.append(game_number * len(messages) + messages.index[said])
        batch = self.batch(games, messages, extra)
        return EncodedTrials(batch, trial_numbers, game_numbers, torch.tensor(cells))

    def game(self, referents: tuple[Referent, ...], words: Message, speaker: str | None) -> Game:
        """A trial's game. It leaves out the speaker, if no feature asks who it is."""
        if len(referents) > MAX_DISTRACTORS + 1:
            raise InputError(f"a learned model takes at most {MAX_DISTRACTORS} distractors a trial")
        personal = self.functions or "speaker" in self.settings.families
        return Game(referents, words, speaker if personal else None)

    def batch(
        self, games: Sequence[Game], messages: Messages, extra: tuple[Numbers, ...] = ()
    ) -> Batch:
        """The last of `messages` are the `extra` ones, each on offer in its own games only."""
        settings = self.settings
        term_count = len(messages.terms)
        referent_count = len(self._referents(games[0]))
        scenes, scene_numbers = self._scenes(games)
        shape = len(scenes), referent_count
        blocks = [each for scene in scenes for each in self._by_term(scene)]
        by_term = _linear(blocks, (*shape, term_count))

        by_message = None
        if self.functions or "context" in settings.families:
            blocks = [each for scene in scenes for each in self._by_message(scene, messages)]
            by_message = _linear(blocks, (*shape, len(messages)))
        costs = None
        if settings.learn_costs or "speaker" in settings.families:
            costs = _linear([self._costs(game) for game in games], (len(games), 1, term_count))
        prior = None
        if settings.learn_prior:
            referents = [referent for game in games for referent in self._referents(game)]
            blocks = [[self.block(features.salience, referent)] for referent in referents]
            prior = _linear(blocks, (len(games), referent_count, 1))
        barred = _barred(games, messages, extra)
        return Batch(
            messages, settings.depth, by_term, by_message, scene_numbers, costs, prior, barred
        )

    def _scenes(self, games: Sequence[Game]) -> tuple[list[Game], Tensor | None]:
        """The games less what only their costs depend on, and each game's number among them."""
        numbers: dict[Game, int] = {}
        of_games = []
        for game in games:
            speaker = game.speaker if self.functions else None  # a user's function may ask who
            scene = Game(game.referents, game.words, speaker)
            of_games.append(numbers.setdefault(scene, len(numbers)))
        return list(numbers), torch.tensor(of_games) if len(numbers) < len(games) else None

    def _referents(self, game: Game) -> tuple[Referent, ...]:
        """The game's own, and then the null referent if the model has one."""
        return (*game.referents, frozenset()) if self.settings.null_referent else game.referents

    def _by_term(self, game: Game) -> Iterator[list[Block]]:
        """For each referent, the features whose columns are terms."""
        families = self.settings.families
        words = game.words
        for number, referent in enumerate(self._referents(game)):
            blocks = []
            if "basic" in families:
                blocks += [self.block(features.basic, own, words) for own in sorted(referent)]
            if "generation" in families:
                blocks.append(self.block(features.generation, types_of(referent), types_in(words)))
            if "context" in families and number < len(game.referents):
                others = game.referents[:number] + game.referents[number + 1 :]
                blocks.append(self.block(features.context, referent, others, words))
            yield blocks

    def _by_message(self, game: Game, messages: Messages) -> list[list[Block]]:
        """For each referent, the features whose columns are whole messages."""
        referents = self._referents(game)
        by_referent: list[list[Block]] = [[] for _ in referents]
        if "context" in self.settings.families and len(game.referents) > 1:
            singled_out = features.singles_out(game.referents, game.words, messages)
            for number, by_message in enumerate(singled_out):
                columns = tuple(np.flatnonzero(by_message).tolist())
                by_referent[number].append(self.block(_singles_out, columns))
        if self.functions:
            context = Context(tuple(sorted(game.referents, key=sorted)), game.speaker)
            spelt = [frozenset(messages.spell(m, game.words)) for m in range(len(messages))]
            for blocks, referent in zip(by_referent, referents, strict=True):
                for function in self.functions:
                    blocks.append(self._block(_user_features, function, referent, spelt, context))
        return by_referent

    def _costs(self, game: Game) -> list[Block]:
        types = types_in(game.words)
        blocks = [self.block(features.costs, types)] if self.settings.learn_costs else []
        if "speaker" in self.settings.families and game.speaker is not None:
            blocks.append(self.block(features.habits, game.speaker, types))
        return blocks

    def _block(self, source: Callable[..., Entries], *arguments: Any) -> Block:
        """The entries that `source` yields, with feature numbers for names. `block` caches this."""
        entries = []
        for name, column, value in source(*arguments):
            number = self.numbers.get(name.casefold())
            if number is None and self.grow:
                number = len(self.names)
                self.numbers[name.casefold()] = number
                self.names.append(name)
            if number is not None:
                entries.append((number, column, value))
        return np.array(entries, dtype=float).reshape(-1, 3)


def _barred(games: Sequence[Game], messages: Messages, extra: tuple[Numbers, ...]) -> Tensor | None:
    """Costs [game, 1, message] that keep each game from the other games' extra messages."""
    foreign = [[game.extra != message for message in extra] for game in games]
    if not any(map(any, foreign)):
        return None
    barred = torch.zeros(len(games), 1, len(messages))
    barred[:, 0, -len(extra) :].masked_fill_(torch.tensor(foreign), BARRED)
    return barred


def _singles_out(columns: Numbers) -> Entries:
    return (("singles out", column, 1) for column in columns)


def _user_features(
    function: FeatureFunction, referent: Referent, messages: list[frozenset[str]], context: Context
) -> Entries:
    for column, message in enumerate(messages):
        for name, value in function(referent, message, context).items():
            if not (isinstance(name, str) and math.isfinite(value)):
                raise InputError(f"a feature needs a name and a finite value: {name!r} is {value}")
            if value:
                yield name, column, value


def _linear(blocks: Sequence[Sequence[Block]], shape: tuple[int, ...]) -> Linear:
    """From a list of blocks for each place on the leading axes of `shape`, in order."""
    entries = np.concatenate([np.empty((0, 3)), *(block for some in blocks for block in some)])
    numbers, columns, values = entries.T
    counts = [sum(map(len, some)) for some in blocks]
    offsets = np.repeat(np.arange(len(blocks)) * shape[-1], counts)
    return Linear(
        features=torch.from_numpy(numbers.astype(np.int64)),
        places=torch.from_numpy(columns.astype(np.int64) + offsets),
        values=torch.from_numpy(values.astype(np.float32)),
        shape=shape,
    )


def _numbered(trial: Trial) -> Numbers:
    if trial.description is None:
        raise InputError("a trial to learn from needs a description")
    if foreign := sorted(set(trial.description).difference(trial.words)):
        raise InputError(f"a description says {foreign[0]!r}, which its target does not have")
    return tuple(n for n, word in enumerate(trial.words) if word in trial.description)
