"""Whether a text fits its photo at all, by the checker's own logit.

A refusal, a complaint or a greeting fits a photo about as badly as it fits a blank picture, in any
language. A description fits its photo much better.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from rsa_caption.decoding.trials import Trial
from rsa_caption.listeners.protocol import Calibrated, listener_signature
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.runner import Job

# Logits of SigLIP 2. On dev photos, 2% of true captions are under `DOES_NOT_FIT`, and 2% of
# refusals and greetings are over it. scripts/measure_fit.py tests them. Other SigLIP models use
# them unchecked.
SURELY_FITS = -4.0
DOES_NOT_FIT = -7.0
UNRELATED = -15.0  # as the caption of some other photo is
ABOUT_NO_PICTURE = -10.5  # with a blank picture; a text that names something scores less
LEAST_LEAD = 2.5  # over a blank picture, of a text that describes its photo
SAFE_LEAD = 3.5

WRITINGS = ("a logo.", "a screenshot.", "a page of text.", "a sign with text.", "a document.")
GRAPHICS = ("a chart.", "a graph.", "a diagram.", *WRITINGS)
SUBJECTS = ("a product", "a person", "clothing", "an object", "a scene", "an animal")
PHOTOS = ("a photo.", *(f"a photo of {subject}." for subject in SUBJECTS))
GRAPHIC_LEAD = 0.25  # by which one of `GRAPHICS` must fit a picture better than all of `PHOTOS`


class Fit(NamedTuple):
    """A text's logit with its photo, and with the blank picture that it fits best."""

    logit: float
    blank: float

    @property
    def is_description(self) -> bool:
        """Whether the text describes the photo, however poorly."""
        if self.logit > DOES_NOT_FIT:
            return True
        names_something = self.blank < ABOUT_NO_PICTURE or self.logit - self.blank >= LEAST_LEAD
        return names_something and self.logit > UNRELATED

    @property
    def is_poor(self) -> bool:
        """Whether a person should look at it, as one that "does not fit"."""
        is_vague = self.logit < SURELY_FITS and self.logit - self.blank < SAFE_LEAD
        return is_vague or self.logit < DOES_NOT_FIT


UNKNOWN = Fit(0.0, 0.0)  # gives a text the benefit of the doubt


def fits(run: Run, pairs: Sequence[tuple[int, str]]) -> list[Fit]:
    """How well each text fits its image, or `UNKNOWN` if the checker has no fixed scale."""
    checker = run.stages.checker
    if not isinstance(checker, Calibrated) or checker.bias is None:
        return [UNKNOWN] * len(pairs)
    bias = checker.bias
    features = run.images.features_of(checker)

    def work(jobs: Sequence[Job]) -> list[list[float]]:
        photos = features[[job.trial.targets[0] for job in jobs]]
        both = torch.cat([photos, checker.blanks])
        images = [[n, *range(len(photos), len(both))] for n in range(len(photos))]
        found = (each + bias for each in checker.score(both, images, [job.text for job in jobs]))
        return [[round(each[0].item(), 4), round(each[1:].max().item(), 4)] for each in found]

    jobs = [Job(Trial((image,)), text) for image, text in pairs]
    settings = ["fit", listener_signature(checker)]
    return [Fit(*logits) for logits in run.runner.run("fitting", settings, jobs, work, list[float])]


def are_graphics(run: Run, images: Sequence[int]) -> list[bool]:
    """Whether each image is a logo, sign, chart, screenshot or page of text, and not a photo."""
    checker = run.stages.checker
    if not isinstance(checker, Calibrated) or not images:
        return [False] * len(images)
    kinds = GRAPHICS + PHOTOS
    logits = torch.stack(run.scorer(checker)([images] * len(kinds), kinds))  # [kind, image]
    leads = logits[: len(GRAPHICS)].amax(dim=0) - logits[len(GRAPHICS) :].amax(dim=0)
    return (leads > GRAPHIC_LEAD).tolist()
