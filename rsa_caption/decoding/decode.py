"""The decoder's front door: from features and trials to captions, by any method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.hypotheses import Hypothesis, best_first
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.options import ONE_PROMPT, RERANKING, Options
from rsa_caption.decoding.search import Sampling, Search
from rsa_caption.decoding.trials import (
    Trial,
    TrialBatch,
    check_size,
    in_batches,
    log_prior,
    parse_trial,
    rows_at_once,
)
from rsa_caption.errors import InputError
from rsa_caption.rsa import literal_listener
from rsa_caption.speakers.protocol import Speaker

Scorer = Callable[[Sequence[Sequence[int]], Sequence[str]], list[Tensor]]


@torch.no_grad()
def decode(
    speaker: Speaker[Any],
    features: Tensor,
    trials: Sequence[Sequence[int | Sequence[int]]] | None = None,
    options: Options | None = None,
    *,
    guide: Scorer | None = None,
) -> list[list[Hypothesis]]:
    """Find each trial's best captions, best first: at least one, at most `options.n_best`.

    Args:
        speaker: S0.
        features: [image, ...], from `speaker.encode`, on the speaker's device.
        trials: For each caption wanted, the target's row of `features` and then its distractors'.
            By default each image is told apart from all the others. For the "issue" method the
            target may be a list of rows.
        options: How to decode; by default `Options()`.
        guide: The listener of the reranking methods, by default the speaker itself. Given lists
            of rows and a caption for each list, it returns each caption's log scores [image].
    """
    options = options or Options()
    if trials is None:
        others = range(len(features) if options.method != "literal" else 0)
        trials = [[row, *others[:row], *others[row + 1 :]] for row in range(len(features))]
    parsed = [parse_trial(trial, len(features)) for trial in trials]
    return decode_trials(speaker, features, parsed, options, guide)


@torch.no_grad()
def decode_trials(
    speaker: Speaker[Any],
    features: Tensor,
    trials: Sequence[Trial],
    options: Options,
    guide: Scorer | None = None,
) -> list[list[Hypothesis]]:
    """`decode`, for trials that are known to be well formed."""
    if options.method not in ("issue", "literal") and any(len(t.targets) > 1 for t in trials):
        raise InputError("a set of targets needs the method 'issue'")
    check_guide(options, guide is not None)
    if options.method == ONE_PROMPT:
        speaker = one_prompt_speaker(speaker, features, trials)
        features = torch.arange(len(trials), device=features.device)
        trials, options = [Trial((n,)) for n in range(len(trials))], replace(options, prior=None)

    searched = [t if options.listens_while_searching else Trial(t.targets) for t in trials]
    unique = list(dict.fromkeys(searched))
    guards = Guards(speaker.vocabulary, options, features.device)
    search = Sampling if options.method == "sample-rerank" else Search
    # On a GPU, small rows cost less than waiting to learn which of them can be shared.
    compiled = getattr(speaker, "compiled", False) and search is Search
    fixed_shapes = compiled or (features.device.type != "cpu" and not hasattr(speaker, "max_rows"))

    def run(batch: TrialBatch, first: int) -> list[list[Hypothesis]]:
        return search(speaker, batch, options, guards, fixed_shapes).run(compiled)

    rows = rows_at_once(speaker, features)
    if hasattr(speaker, "max_rows"):  # one target's rows cannot be split
        widest = max((len(trial.images) for trial in unique), default=0)
        check_size(options.beam, widest, max(100, 4 * rows))
    beams = in_batches(run, features, unique, options.beam, options.prior, rows)
    beam_of = dict(zip(unique, beams, strict=True))
    found = [beam_of[trial] for trial in searched]
    if options.method in RERANKING:
        found = _rerank(
            found, trials, options, guide or partial(log_likelihoods, speaker, features)
        )
    return [hypotheses[: options.n_best] for hypotheses in found]


def one_prompt_speaker(speaker: Any, features: Tensor, trials: Sequence[Trial]) -> Speaker[Any]:
    """The speaker whose image `n` is all of trial `n`'s images, if the model can take several."""
    if not hasattr(speaker, "in_one_prompt"):
        raise InputError(f"the method {ONE_PROMPT!r} needs a chat model, such as smolvlm")
    shown: Speaker[Any] = speaker.in_one_prompt(features, trials)
    return shown


def check_guide(options: Options, guided: bool) -> None:
    """Refuse a guide that the method would ignore."""
    if guided and options.method not in RERANKING:
        raise InputError(f"a guide needs the method {' or '.join(RERANKING)}")


def _rerank(
    found: list[list[Hypothesis]], trials: Sequence[Trial], options: Options, guide: Scorer
) -> list[list[Hypothesis]]:
    """S1 over whole captions: each one's own score, plus alpha times log L0(target | caption)."""
    pairs = [(t.images, h.text) for t, beam in zip(trials, found, strict=True) for h in beam]
    scores = iter(guide([images for images, _ in pairs], [text for _, text in pairs]))
    reranked = []
    for trial, beam in zip(trials, found, strict=True):
        s0 = torch.stack([next(scores) for _ in beam], dim=1).float().cpu()  # [image, caption]
        prior = torch.tensor(log_prior(trial, options.prior))
        l0 = literal_listener(s0, prior, options.listener_rationality)[0]
        bonus = (options.alpha * l0.nan_to_num(neginf=-1e4, nan=-1e4)).tolist()
        scored = [replace(h, score=h.score + b) for h, b in zip(beam, bonus, strict=True)]
        reranked.append(best_first(scored))
    return reranked
