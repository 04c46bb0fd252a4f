"""An explanation as text."""

from rsa_caption.explanation.explain import Explanation
from rsa_caption.io.text import printable

SPACE = "_"
COLUMN = 6  # characters


def as_text(explanation: Explanation) -> str:
    """The two captions, a line for each symbol, and what became of each distractor."""
    caption = explanation.caption
    labels = ["target", *(f"d{n}" for n in range(1, len(explanation.images)))]
    doubtful = ", ".join(caption.doubtful_words) or "none"
    lines = [
        f"literal  {caption.literal}",
        f"caption  {caption.text}",
        f"true?    {caption.chance_true:.0%} likely; doubtful words: {doubtful}",
        "",
        *_symbol_lines(explanation, labels),
        "",
        *_image_lines(explanation, labels),
    ]
    return "".join(f"{line}\n" for line in lines)


def _symbol_lines(explanation: Explanation, labels: list[str]) -> list[str]:
    trace = explanation.trace
    width = max(COLUMN, *map(len, trace.symbols))
    headings = [heading.rjust(COLUMN) for heading in ["S0", "S1", *labels]]
    lines = [" ".join(["symbol".ljust(width), *headings])]
    for position, symbol in enumerate(trace.symbols):
        values = [trace.s0[position], trace.s1[position], *trace.belief[position]]
        cells = [f"{value:{COLUMN}.2f}" for value in values]
        line = " ".join([symbol.replace(" ", SPACE).ljust(width), *cells])
        ruled_out = [labels[n] for n, at in enumerate(trace.ruled_out, start=1) if at == position]
        if ruled_out:
            line += f"  rules out {', '.join(ruled_out)}"
        lines.append(line)
    return lines


def _image_lines(explanation: Explanation, labels: list[str]) -> list[str]:
    fates = [""]  # the target's
    for word in explanation.ruled_out_by:
        fates.append(": not ruled out" if word is None else f': ruled out by "{word}"')
    return [
        f"{label:<7}{printable(image.name)}{fate}"
        for label, image, fate in zip(labels, explanation.images, fates, strict=True)
    ]
