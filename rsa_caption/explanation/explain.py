"""Caption a group as the `caption` command does, and replay one image's caption."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rsa_caption.datasets.groups import Member
from rsa_caption.decoding.trace import Trace, trace
from rsa_caption.decoding.trials import Trial
from rsa_caption.errors import InputError
from rsa_caption.options import ONE_PROMPT, Options
from rsa_caption.pipeline.caption import Caption
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.context import GroupIndices
from rsa_caption.pipeline.image_set import ImageSet
from rsa_caption.pipeline.run import Run
from rsa_caption.pipeline.sequence import caption_drafts
from rsa_caption.speakers.abilities import by_tokens

END = "<end>"


@dataclass(frozen=True)
class Explanation:
    """A caption of `images[0]`, against the rest."""

    images: list[Member]
    caption: Caption
    trace: Trace
    ruled_out_by: list[str | None]  # for each distractor, the word that ruled it out


def check_traceable(options: Options) -> None:
    """Refuse a method that does not work on one target, a symbol at a time."""
    if options.reranks or options.method in ("issue", ONE_PROMPT):
        raise InputError(f"explain cannot follow the method {options.method} symbol by symbol")


def explain(captioner: Captioner, members: Sequence[Member], images: ImageSet) -> Explanation:
    """Explain the first member's caption.

    Every member is captioned, since a caption changes if another photo gets the same one.
    """
    speaker = by_tokens(captioner.speaker, "explain")
    everyone = list(range(len(members)))
    drafts = caption_drafts(
        Run(captioner, images, [GroupIndices(everyone, everyone)], progress=True)
    )
    draft = next(draft for draft in drafts if 0 in draft.recipients)
    distractors = (draft.searched or draft.trial).distractors
    trial = Trial((draft.photo,), distractors)
    options = captioner.options
    if captioner.stages.tidy or captioner.stages.cautious:  # they may take it past the cutoff
        options = replace(options, cutoff=0)
    found = trace(speaker, images.features, trial, draft.text, options)

    pieces = found.symbols[:-1]
    if speaker.vocabulary.level == "word":
        pieces = [f" {word}" for word in pieces]
    words = [*_words_of(pieces), END]
    return Explanation(
        images=[members[image] for image in (0, *distractors)],
        caption=draft.captions[0],
        trace=found,
        ruled_out_by=[None if at is None else words[at] for at in found.ruled_out],
    )


def _words_of(pieces: Sequence[str]) -> list[str]:
    """The word that each piece of a text ends in. A space goes with the word before it."""
    words = "".join(pieces).split()
    found = []
    said = ""
    for piece in pieces:
        said += piece
        found.append(words[max(0, len(said.split()) - 1)])
    return found
