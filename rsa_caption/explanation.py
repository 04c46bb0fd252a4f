"""One caption's trace, laid out for people: as text, and as a plot."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rsa_caption.captioner import Caption, Captioner
from rsa_caption.collection.groups import Member
from rsa_caption.collection.writers import printable
from rsa_caption.decoding.trace import Trace, trace
from rsa_caption.decoding.trials import Trial
from rsa_caption.images import load_picture

SPACE, END = "_", "<end>"


@dataclass(frozen=True)
class Explanation:
    """A caption of `images[0]`, against the rest."""

    images: list[Member]
    caption: Caption
    trace: Trace
    words: list[str]  # for each symbol, the word that it belongs to


def explain(
    captioner: Captioner, members: Sequence[Member], distractors: int, changes: Mapping[str, Any]
) -> Explanation:
    """Caption the first member, and replay the caption."""
    paths = [member.path for member in members]
    (caption,) = captioner.caption(paths, targets=[0], distractors=distractors, **changes)
    images = [members[row] for row in (0, *caption.distractors)]
    features = captioner.encode([image.path for image in images])
    trial = Trial((0,), tuple(range(1, len(images))))
    found = trace(
        captioner.speaker, features, trial, caption.text, captioner.options_with(**changes)
    )
    spaced = captioner.speaker.vocabulary.level == "word"
    pieces = [f" {symbol}" if spaced else symbol for symbol in found.symbols[:-1]]
    return Explanation(images, caption, found, [*_words_of(pieces), END])


def _words_of(pieces: Sequence[str]) -> list[str]:
    """The word that each piece of a text ends in. A space goes with the word before it."""
    words, said, found = "".join(pieces).split(), "", []
    for piece in pieces:
        said += piece
        found.append(words[max(0, len(said.split()) - 1)])
    return found


def as_text(explanation: Explanation) -> str:
    """The two captions, a row for each symbol, and what became of each distractor."""
    images, found = explanation.images, explanation.trace
    lines = [f"literal  {explanation.caption.literal}", f"caption  {explanation.caption.text}", ""]
    width = max(6, *map(len, found.symbols))
    labels = ["target", *(f"d{n}" for n in range(1, len(images)))]
    lines.append(" ".join([f"{'symbol':<{width}}", *(f"{h:>6}" for h in ["S0", "S1", *labels])]))
    for position, symbol in enumerate(found.symbols):
        values = [found.s0[position], found.s1[position], *found.belief[position]]
        out = [labels[n] for n, at in enumerate(found.ruled_out, start=1) if at == position]
        cells = [f"{symbol.replace(' ', SPACE):<{width}}", *(f"{v:6.2f}" for v in values)]
        lines.append(" ".join(cells) + (f"  rules out {', '.join(out)}" if out else ""))
    fates = [
        ": not ruled out" if at is None else f': ruled out by "{explanation.words[at]}"'
        for at in found.ruled_out
    ]
    lines.append("")
    for label, image, fate in zip(labels, images, ["", *fates], strict=True):
        lines.append(f"{label:<7}{printable(image.name)}{fate}")
    return "\n".join([*lines, ""])


def as_plot(explanation: Explanation, format_: str) -> bytes:
    """The pictures, the two speakers' probabilities, and the listener's belief as stacked bars."""
    from matplotlib import rc_context  # slow to import

    with rc_context({"text.parse_math": False}):  # a caption may hold prices
        return _draw(explanation, format_)


def _draw(explanation: Explanation, format_: str) -> bytes:
    from matplotlib.figure import Figure

    images, found = explanation.images, explanation.trace
    positions, colours = range(len(found.symbols)), [f"C{n}" for n in range(len(images))]
    figure = Figure(figsize=(11, 7), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[1, 2.4])[:, 0]
    top.suptitle(f"literal: {explanation.caption.literal}\ncaption: {explanation.caption.text}")
    fates = [
        "not ruled out" if n is None else f'out by "{explanation.words[n]}"'
        for n in found.ruled_out
    ]
    frames = top.subplots(1, len(images), squeeze=False)[0]
    for axes, image, fate, colour in zip(frames, images, ["target", *fates], colours, strict=True):
        axes.imshow(load_picture(image.path).resize((224, 224)))
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(fate, fontsize=8)
        axes.spines[:].set(color=colour, linewidth=5)

    speakers, listener = bottom.subplots(2, 1, sharex=True)
    speakers.bar([x - 0.2 for x in positions], found.s0, 0.4, color="0.7", label="S0")
    speakers.bar([x + 0.2 for x in positions], found.s1, 0.4, color="0.15", label="S1")
    speakers.set(ylabel="probability of the symbol", ylim=(0, 1))
    speakers.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    for n, colour in enumerate(colours):
        below = [sum(belief[:n]) for belief in found.belief]
        listener.bar(positions, [belief[n] for belief in found.belief], 1, below, color=colour)
    listener.set(
        ylabel="belief, by the frames' colours", ylim=(0, 1), xlim=(-0.5, len(positions) - 0.5)
    )
    listener.set_xticks(positions, ["." if symbol == END else symbol for symbol in found.symbols])
    content = io.BytesIO()
    figure.savefig(content, format=format_, dpi=110)
    return content.getvalue()
