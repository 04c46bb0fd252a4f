"""Trials as tensors: sparse linear maps from the weights to scores, costs and priors."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from rsa_caption.attributes import features
from rsa_caption.attributes.batches import Batch, Block, Linear
from rsa_caption.attributes.features import Entries, FeatureFunction, types_of
from rsa_caption.attributes.messages import Messages, Numbers, messages_over, types_in
from rsa_caption.attributes.trials import Context, Message, Referent, Trial
from rsa_caption.errors import InputError, check_choice, check_range

MAX_DISTRACTORS = 100
MAX_DEPTH = 20
BATCH_CELLS = 2**20  # referents times messages, summed over a batch
BARRED = 1e4  # the cost of a message that is not on offer: finite, to keep NaN out of gradients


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

    def encode(self, trials: Sequence[Trial], described: bool) -> Iterator[Batch]:
        """Sort the trials into batches. If `described`, each one's description is on offer."""
        sizes = self.settings.min_size, self.settings.max_size
        said = [_numbered(trial) for trial in trials if described]
        alike = defaultdict[tuple[Numbers, int], dict[Game, list[int]]](dict)  # may share a batch
        for number, trial in enumerate(trials):
            if len(trial.words) < self.settings.min_size:
                raise InputError(f"a target has too few attributes for a message: {trial.words}")
            usual = messages_over(trial.words, *sizes)
            game = self.game((trial.target, *trial.distractors), trial.words, trial.speaker)
            if described and said[number] not in usual.index:
                game = game._replace(extra=said[number])
            alike[usual.kinds, len(game.referents)].setdefault(game, []).append(number)

        for (_, referents), by_game in alike.items():
            waiting = list(by_game.items())
            words = next(iter(by_game)).words
            size = BATCH_CELLS // ((referents + 1) * len(messages_over(words, *sizes))) + 1
            for games in (dict(waiting[n : n + size]) for n in range(0, len(waiting), size)):
                yield self.batch(games, messages_over(words, *sizes, _extras(games)), said)

    def game(self, referents: tuple[Referent, ...], words: Message, speaker: str | None) -> Game:
        """A trial's game. It leaves out the speaker, if no feature asks who it is."""
        if len(referents) > MAX_DISTRACTORS + 1:
            raise InputError(f"a learned model takes at most {MAX_DISTRACTORS} distractors a trial")
        personal = self.functions or "speaker" in self.settings.families
        return Game(referents, words, speaker if personal else None)

    def batch(
        self, games: Mapping[Game, list[int]], messages: Messages, said: Sequence[Numbers] = ()
    ) -> Batch:
        """The games with their trials' numbers. The last `messages` are the games' extra ones."""
        trials = [number for numbers in games.values() for number in numbers]
        scenes: dict[Game, int] = {}  # the games less what only their costs depend on, numbered
        of_games = []
        for game in games:
            speaker = game.speaker if self.functions else None  # a user's function may ask who
            scene = Game(game.referents, game.words, speaker)
            of_games.append(scenes.setdefault(scene, len(scenes)))
        extras = _extras(games)
        barred = np.zeros((len(games), 1, len(messages)), dtype=np.float32)
        for place, extra in enumerate(extras, start=-len(extras)):
            barred[[game.extra != extra for game in games], 0, place] = BARRED
        terms = len(messages.terms)
        return Batch(
            trials=trials,
            games=[place for place, numbers in enumerate(games.values()) for _ in numbers],
            said=[messages.index[said[number]] for number in trials if said],
            messages=messages,
            depth=self.settings.depth,
            scenes=torch.tensor(of_games),
            by_term=Linear([list(self._by_term(scene)) for scene in scenes], terms),
            by_message=Linear([self._by_message(each, messages) for each in scenes], len(messages)),
            costs=Linear([[self._costs(game)] for game in games], terms),
            barred=torch.from_numpy(barred),
            prior=Linear([self._prior(game) for game in games], 1),
        )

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
                by_referent[number].append(self.block(features.singling_out, columns))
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

    def _prior(self, game: Game) -> list[list[Block]]:
        referents = self._referents(game) if self.settings.learn_prior else ()
        return [[self.block(features.salience, referent)] for referent in referents]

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


def _extras(games: Iterable[Game]) -> tuple[Numbers, ...]:
    return tuple(sorted({game.extra for game in games if game.extra is not None}))


def _user_features(
    function: FeatureFunction, referent: Referent, messages: list[frozenset[str]], context: Context
) -> Entries:
    for column, message in enumerate(messages):
        for name, value in function(referent, message, context).items():
            if not (isinstance(name, str) and math.isfinite(value)):
                raise InputError(f"a feature needs a name and a finite value: {name!r} is {value}")
            if value:
                yield name, column, value


def _numbered(trial: Trial) -> Numbers:
    if trial.description is None:
        raise InputError("a trial to learn from needs a description")
    if foreign := sorted(set(trial.description).difference(trial.words)):
        raise InputError(f"a description says {foreign[0]!r}, which its target does not have")
    return tuple(n for n, word in enumerate(trial.words) if word in trial.description)
