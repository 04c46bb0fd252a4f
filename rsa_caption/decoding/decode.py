"""The decoder's front door: from features and trials to captions, by any method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from rsa_caption.decoding.guards import Guards, encode_prefix
from rsa_caption.decoding.hypotheses import Hypothesis, best_first
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.methods import score_function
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
from rsa_caption.options import ONE_PROMPT, RERANKING, Options
from rsa_caption.rsa import literal_listener
from rsa_caption.speakers.abilities import AnySpeaker, batching_of, by_tokens
from rsa_caption.speakers.protocol import Speaker, TakesSeveralImages

# A listener's `score` method, with the features of the images already given to it.
Guide = Callable[[Sequence[Sequence[int]], Sequence[str]], list[Tensor]]

IMPOSSIBLE = -1e4  # stands for log 0 in reranking, where alpha may be 0


@torch.no_grad()
def decode(
    speaker: AnySpeaker,
    features: Tensor,
    trials: Sequence[Sequence[int | Sequence[int]]] | None = None,
    options: Options | None = None,
    *,
    guide: Guide | None = None,
) -> list[list[Hypothesis]]:
    """Find each trial's best captions, best first: at least one, at most `options.n_best`.

    This is the search alone. `Captioner.caption` runs the whole pipeline around it.

    Args:
        speaker: S0.
        features: [image, ...], from `speaker.encode`, on the speaker's device.
        trials: For each caption wanted, the target's index in `features` and then its
            distractors'. By default each image is told apart from all the others. For the "issue"
            method the target may be a list of indices.
        options: How to decode; by default `Options()`.
        guide: What scores captions for reranking, by default the speaker itself. Given lists of
            images and a caption for each list, it returns each caption's log scores [image]. For
            a `Listener`, that is `partial(listener.score, its_features)`.
    """
    options = options or Options()
    images = range(len(features))
    if trials is not None:
        parsed = [parse_trial(trial, len(features)) for trial in trials]
    elif options.has_listener or options.reranks:
        parsed = [Trial((n,), (*images[:n], *images[n + 1 :])) for n in images]
    else:
        parsed = [Trial((n,)) for n in images]
    return decode_trials(by_tokens(speaker, "decode"), features, parsed, options, guide)


@torch.no_grad()
def decode_trials(
    speaker: Speaker[Any],
    features: Tensor,
    trials: Sequence[Trial],
    options: Options,
    guide: Guide | None = None,
    extending: Sequence[str] = (),
) -> list[list[Hypothesis]]:
    """`decode`, for trials that are known to be well formed.

    `extending` gives each trial a caption to go on from. A trial may then have no result.
    """
    check_guide(options, guide is not None)
    if not options.describes_sets and any(len(trial.targets) > 1 for trial in trials):
        raise InputError("a set of targets needs the method 'issue'")
    if options.method == ONE_PROMPT:
        beams = _search_in_one_prompt(speaker, features, trials, options, extending)
    else:
        beams = _search(speaker, features, trials, options, extending)
    if not extending and not all(beams):
        raise InputError("no caption that the options allow has a finite score")
    if options.reranks:
        guide = guide or partial(log_likelihoods, speaker, features)
        beams = _rerank(beams, trials, options, guide)
    return [beam[: options.n_best] for beam in beams]


def check_options(speaker: Speaker[Any], options: Options) -> None:
    """Refuse, before any work, options that this speaker cannot follow."""
    encode_prefix(speaker.vocabulary, options)
    score_function(options)
    if options.method == ONE_PROMPT:
        _as_chat_model(speaker)


def check_guide(options: Options, guided: bool) -> None:
    """Refuse a guide that would be ignored."""
    if guided and not options.reranks:
        raise InputError(f"a guide needs the method {' or '.join(RERANKING)}, or the option rerank")


def _search(
    speaker: Speaker[Any],
    features: Tensor,
    trials: Sequence[Trial],
    options: Options,
    extending: Sequence[str],
) -> list[list[Hypothesis]]:
    """Each trial's whole beam. Trials that are the same to the method are searched once."""
    if not options.listens_while_searching:
        trials = [Trial(trial.targets) for trial in trials]
    jobs = list(zip(trials, extending or [""] * len(trials), strict=True))
    # Trials that have an image in common come together, so that they can share its rows.
    different = sorted(dict.fromkeys(jobs), key=lambda job: min(job[0].images))
    in_order = [trial for trial, _ in different]
    captions = [caption for _, caption in different] if extending else []

    batching = batching_of(speaker, features)
    if batching.max_rows:  # one target's rows cannot be split, so they may only overshoot a little
        widest = max((len(trial.images) for trial in trials), default=0)
        check_size(options.beam, widest, max(100, 4 * batching.max_rows))
    compiled = batching.compiled and not options.samples
    fixed_shapes = batching.fixed_shapes
    if fixed_shapes is None:  # on a GPU, spare rows cost less than waiting to find equal ones
        fixed_shapes = features.device.type != "cpu"
    search_class = Sampling if options.samples else Search

    def run(batch: TrialBatch, first: int) -> list[list[Hypothesis]]:
        own_captions = captions[first : first + len(batch.images)]
        guards = Guards(speaker.vocabulary, options, features.device, own_captions)
        return search_class(speaker, batch, options, guards, fixed_shapes or compiled).run(compiled)

    max_rows = rows_at_once(speaker, features)
    beams = in_batches(run, features, in_order, options.beam, options.prior, max_rows)
    beam_of = dict(zip(different, beams, strict=True))
    return [beam_of[job] for job in jobs]


def _search_in_one_prompt(
    speaker: Speaker[Any],
    features: Tensor,
    trials: Sequence[Trial],
    options: Options,
    extending: Sequence[str],
) -> list[list[Hypothesis]]:
    """The literal search, with all of a trial's images in the prompt and the target last."""
    prompts = [(*trial.distractors, *trial.targets) for trial in trials]
    prompted = _as_chat_model(speaker).with_prompts(features, prompts)
    prompt_ids = torch.arange(len(prompts), device=features.device)
    one_each = [Trial((n,)) for n in range(len(prompts))]
    return _search(prompted, prompt_ids, one_each, replace(options, prior=None), extending)


def _as_chat_model(speaker: Speaker[Any]) -> TakesSeveralImages:
    if not isinstance(speaker, TakesSeveralImages):
        raise InputError(f"the method {ONE_PROMPT!r} needs a chat model, such as smolvlm")
    return speaker


def _rerank(
    beams: list[list[Hypothesis]], trials: Sequence[Trial], options: Options, guide: Guide
) -> list[list[Hypothesis]]:
    """S1 over whole captions: each one's own score, plus alpha times log L0(target | caption)."""
    images = [trial.images for trial, beam in zip(trials, beams, strict=True) for _ in beam]
    captions = [hypothesis.text for beam in beams for hypothesis in beam]
    scores = iter(guide(images, captions))
    reranked: list[list[Hypothesis]] = []
    for trial, beam in zip(trials, beams, strict=True):
        if not beam:
            reranked.append([])
            continue
        s0 = torch.stack(list(islice(scores, len(beam))), dim=1).float().cpu()  # [image, caption]
        prior = torch.tensor(log_prior(trial, options.prior))
        l0 = literal_listener(s0, prior, options.listener_rationality)
        target_l0 = l0[: len(trial.targets)].logsumexp(dim=0)
        bonuses = options.alpha * target_l0.nan_to_num(neginf=IMPOSSIBLE, nan=IMPOSSIBLE)
        rescored = [
            replace(hypothesis, score=hypothesis.score + bonus)
            for hypothesis, bonus in zip(beam, bonuses.tolist(), strict=True)
        ]
        reranked.append(best_first(rescored))
    return reranked
