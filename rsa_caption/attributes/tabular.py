"""Tabular RSA: speakers and listeners that reason about each other over a fixed lexicon.

    s0(m | t) ∝ exp(λ (log Lex(m, t) - C(m)))     or     l0(t | m) ∝ Lex(m, t) P(t)
    l(t | m)  ∝ s(m | t) P(t)
    s(m | t)  ∝ exp(λ (log l(t | m) - C(m)))

The equations are those of `rsa_caption.rsa`. This module keeps them away from 0/0: an agent with
nothing to choose from gives everything the probability 0, and passes no gradient back.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rsa_caption.errors import InputError, check_choice, check_range
from rsa_caption.io.text import aligned
from rsa_caption.rsa import literal_listener, pragmatic_speaker

MAX_DEPTH = 1000
MAX_SCALE = 1e6  # of a cost or a rationality, so that their product is finite


@dataclass(frozen=True, eq=False, repr=False)
class Agent:
    """A speaker's or a listener's probabilities, with labels."""

    name: str  # "s1", "l0" and so on
    log_probs: Tensor  # [..., referent, message], for speakers and listeners alike
    referents: tuple[str, ...]
    messages: tuple[str, ...]

    @property
    def probs(self) -> Tensor:
        """[..., referent, message]."""
        return self.log_probs.exp()

    def __getitem__(self, labels: tuple[str, str]) -> Tensor:
        """The probability at a referent and a message."""
        referent, message = labels
        if referent not in self.referents or message not in self.messages:
            raise KeyError(labels)
        return self.probs[..., self.referents.index(referent), self.messages.index(message)]

    def __repr__(self) -> str:
        """A table for each game of the batch. Each row is a distribution."""
        if self.name.startswith("l"):  # a listener's rows are the messages that it may hear
            rows, columns = self.messages, self.referents
            probs = self.probs.mT
        else:
            rows, columns = self.referents, self.messages
            probs = self.probs
        tables = []
        for index in itertools.product(*map(range, probs.shape[:-2])):
            title = f"{self.name}{list(index)}" if index else self.name
            lines = [[title, *columns]]
            for label, row in zip(rows, probs[index].tolist(), strict=True):
                lines.append([label, *(f"{p:.3f}" if any(row) else "-" for p in row)])
            tables.append(aligned(lines))
        return "\n\n".join(tables)


def solve(
    lexicon: Any,
    prior: Any = None,
    costs: Any = None,
    rationality: float | Tensor = 1.0,
    *,
    depth: int = 1,
    start: str = "speaker",
    referents: Sequence[str] | None = None,
    messages: Sequence[str] | None = None,
) -> dict[str, Agent]:
    """Every agent of a reference game, by name, in the order of the recursion.

    The first four arguments are tensors, arrays or lists. Their leading axes are a batch of games,
    and broadcast.

    Args:
        lexicon: [..., referent, message]: how true each message is of each referent, 0 or more.
        prior: [..., referent], which need not sum to 1. By default it is flat.
        costs: [..., message]. By default they are 0.
        rationality: [...]: λ, how strongly a speaker prefers the better message.
        depth: Rounds of reasoning after the literal agent. Each adds a speaker and a listener.
        start: The literal agent. From a "speaker" the agents are s0, l1, s1, l2 and so on, and
            from a "listener" l0, s1, l1, s2.
        referents: Their names. By default r1, r2 and so on.
        messages: Their names. By default m1, m2 and so on.
    """
    check_choice("start", start, ("speaker", "listener"))
    check_range("depth", depth, 0, MAX_DEPTH, whole=True)
    lexicon = _numbers("the lexicon", lexicon)
    if lexicon.ndim < 2 or 0 in lexicon.shape[-2:]:
        raise InputError("the lexicon needs a row for each referent and a column for each message")
    height, width = lexicon.shape[-2:]
    referents = _labels(referents, "referent", height)
    messages = _labels(messages, "message", width)
    prior = _numbers("the prior", [1] * height if prior is None else prior).to(lexicon)
    costs = _numbers("costs", [0] * width if costs is None else costs, -MAX_SCALE, MAX_SCALE)
    scale = _numbers("rationality", rationality, 0, MAX_SCALE).to(lexicon)
    if prior.shape[-1:] != (height,) or costs.shape[-1:] != (width,):
        raise InputError(f"this lexicon needs a prior of {height} numbers, and {width} costs")
    if not prior.any(dim=-1).all():
        raise InputError("the prior is zero for every referent")
    try:
        games = torch.broadcast_shapes(
            lexicon.shape[:-2], prior.shape[:-1], costs.shape[:-1], scale.shape
        )
    except RuntimeError:
        raise InputError("the lexicon, prior, costs and rationality differ in batch size") from None

    table = _log(lexicon).expand(*games, -1, -1)
    belief = _log(prior)
    costs = costs.to(lexicon)
    speaks = start == "speaker"
    agents = {}
    for step in range(2 * depth + 1):
        level = (step + 1) // 2
        if speaks:
            name = f"s{level}"
            table = speaker(table, costs, scale)
        else:
            name = f"l{level}"
            table = listener(table, belief)
        agents[name] = Agent(name, table, referents, messages)
        speaks = not speaks
    return agents


def listener(heard: Tensor, belief: Tensor) -> Tensor:
    """Log l(t | m), from a log speaker or lexicon [..., t, m] and a log prior [..., t]."""
    fits_nothing = (heard + belief.unsqueeze(-1)).isneginf().all(dim=-2, keepdim=True)
    log_probs = literal_listener(heard.masked_fill(fits_nothing, 0), belief)
    return log_probs.masked_fill(fits_nothing, -math.inf)


def speaker(understood: Tensor, costs: Tensor, rationality: Tensor) -> Tensor:
    """Log s(m | t), from a log listener or lexicon [..., t, m], costs [..., m] and λ [...]."""
    scale = rationality[..., None, None]
    ruled_out = understood.isneginf()
    has_no_message = ruled_out.all(dim=-1, keepdim=True)
    # Messages are ruled out in the prior, because λ may be 0, and 0 times -inf is NaN.
    message_prior = -scale * costs.unsqueeze(-2)
    message_prior = message_prior.masked_fill(ruled_out & ~has_no_message, -math.inf)
    utility = scale * understood.masked_fill(ruled_out, 0)
    log_probs = pragmatic_speaker(message_prior, utility, alpha=1)
    return log_probs.masked_fill(has_no_message, -math.inf)


def _log(values: Tensor) -> Tensor:
    zero = values == 0  # where the gradient of a plain logarithm is 0/0
    return values.masked_fill(zero, 1).log().masked_fill(zero, -math.inf)


def _numbers(what: str, values: Any, low: float = 0, high: float = math.inf) -> Tensor:
    single = isinstance(values, Tensor) and values.dtype == torch.float32
    try:
        tensor = torch.as_tensor(values, dtype=torch.float32 if single else torch.float64)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{what} must be numbers, in rows of equal length") from None
    if not (tensor.isfinite() & (tensor >= low) & (tensor <= high)).all():
        bounds = "finite and not negative" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{what} must be {bounds}")
    return tensor


def _labels(given: Sequence[str] | None, what: str, count: int) -> tuple[str, ...]:
    labels = tuple(f"{what[0]}{n + 1}" for n in range(count)) if given is None else tuple(given)
    if not len(set(labels)) == len(labels) == count:
        raise InputError(f"this lexicon needs {count} different {what} names")
    return labels
