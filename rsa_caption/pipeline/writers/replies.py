"""From what a chat model wrote to the caption in it.

A reply is taken apart into sentences, and the checker picks the one that describes the photo.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from pydantic_core import from_json

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.fit import Fit
from rsa_caption.pipeline.languages import SENTENCE_ENDS, Language
from rsa_caption.speakers.whole import Reply

# A server with no parser for a model's reasoning leaves it in the reply. The chat template may
# have written the opening mark, and a reply that is cut short lacks the closing one.
THOUGHT = "(?:think|thinking|thought|reasoning)"
THOUGHT_OPENS = re.compile(rf"[<\[◁]{THOUGHT}[>\]▷]|<\|channel(?:>thought|\|>analysis)", re.I)
THOUGHT_CLOSES = re.compile(rf"[<\[◁]/{THOUGHT}[>\]▷]|<channel\|>|<\|channel\|>final", re.I)
TAG = re.compile(r"<[/|]?\w+\|?>")
# A label that is set off by its brackets, or by bold type and a dash, where most have a colon.
LABEL = re.compile(r"^(\W*(?:\*\*[^*\n]+\*\* [-\u2013\u2014]|【[^】\n]+】|\[[^]\n]+\](?= )))", re.M)
COLONS = (":", "\N{FULLWIDTH COLON}")
AFTER_A_COLON = re.compile(r".*?(?:: |\N{FULLWIDTH COLON})(.+)")
AFTER_A_QUOTATION = re.compile(r"""(?<=[.!?]["”“»]) (?=[^a-z])""")
QUOTED = re.compile(r"""["“„«「'‘]([^"“”„«»「」]+)["”“»」'’][.。]?""")  # noqa: RUF001
EXCLAIMS = tuple("!?\N{FULLWIDTH EXCLAMATION MARK}\N{FULLWIDTH QUESTION MARK}")
# For a checker that cannot tell, and for a refusal that names what it sees.
REFUSAL = re.compile(
    r"(?:i'm |i am )?sorry[,.]|i apologi[sz]e|as an ai\b|i(?:'m| am) unable|i (?:can't|cannot)",
    re.IGNORECASE,
)
FIRST_PHOTO = re.compile(rf"\bfirst (?={wording.PICTURE}\b)", re.IGNORECASE)
OTHER_PHOTO = re.compile(
    rf"\b(?:(?:second|other|both|two) {wording.PICTURE}s?|the second|unlike|whereas|compared)\b",
    re.IGNORECASE,
)
HEAD_START = 3.0  # logits, for each sign that a sentence is the caption
MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("code")


class Sentence(NamedTuple):
    """A sentence of a reply, as plain text."""

    text: str
    paragraph: int  # its number
    truncated: bool

    @property
    def readings(self) -> list[str]:
        """The sentence and, if it has a colon, what follows: the rest may be a label."""
        texts = [self.text, *AFTER_A_COLON.findall(self.text)]
        texts = [(quoted[1] if (quoted := QUOTED.fullmatch(t)) else t).strip() for t in texts]
        return [text for text in texts if wording.words_of(text)]


def said(reply: Reply) -> str:
    """The reply without its marked reasoning, tags, emoji and control characters."""
    return _printable(THOUGHT_OPENS.split(THOUGHT_CLOSES.split(reply.text)[-1])[0])


def is_refusal(reply: Reply) -> bool:
    """Whether the server marked the reply as a refusal, or it begins as English ones do."""
    first = next(_paragraphs(said(reply)), "")
    return reply.refused or bool(REFUSAL.match(first.replace("\u2019", "'")))


def sentences_of(reply: Reply, language: Language, saw_a_rival: bool = False) -> list[Sentence]:
    """Split a reply into sentences, and leave out those that cannot belong to a caption."""
    sentences = []
    for number, paragraph in enumerate(() if is_refusal(reply) else _paragraphs(said(reply))):
        for rest in AFTER_A_QUOTATION.split(paragraph):
            while rest := rest.strip():
                text = language.first_sentence(rest)
                rest = rest[len(text) :]
                sentences.append(Sentence(text, number, truncated=False))
    if sentences and reply.truncated and not sentences[-1].text.endswith(SENTENCE_ENDS):
        sentences[-1] = sentences[-1]._replace(truncated=True)
    if saw_a_rival:  # a caption is read beside its own photo alone, so it may not speak of another
        sentences = [each._replace(text=FIRST_PHOTO.sub("", each.text)) for each in sentences]
        sentences = list(takewhile(lambda each: not OTHER_PHOTO.search(each.text), sentences))
    return [each for each in sentences if each.readings and not each.text.endswith(COLONS)]


def best_sentence(sentences: Sequence[Sentence], fit: Mapping[str, Fit]) -> Hypothesis | None:
    """The one sentence that is likeliest to be the caption, if any describes the photo."""
    best, best_score = None, float("-inf")
    for sentence in sentences:
        neighbours = sum(each.paragraph == sentence.paragraph for each in sentences)
        opens_the_only_paragraph = sentence is sentences[0] and neighbours == len(sentences)
        signs = neighbours == 1 or opens_the_only_paragraph
        faults = sentence.truncated or sentence.text.endswith(EXCLAIMS)
        if text := _description_in(sentence, fit):
            score = fit[text].logit + HEAD_START * (signs - 2 * faults)
            if score > best_score:
                best, best_score = Hypothesis(text, 0.0, sentence.truncated), score
    return best


def all_but_the_chat(
    sentences: Sequence[Sentence], fit: Mapping[str, Fit], language: Language
) -> Hypothesis | None:
    """A caption of several sentences: from the first that describes the photo, to the end of the
    last paragraph that has one.
    """
    found = [(n, text) for n, each in enumerate(sentences) if (text := _description_in(each, fit))]
    if not found:
        return None
    (first, opening), (last, _) = found[0], found[-1]
    later = [
        each
        for each in sentences[first + 1 :]
        if each.paragraph <= sentences[last].paragraph and not each.text.endswith(EXCLAIMS)
    ]
    text = language.joined([opening, *(each.text for each in later)])
    return Hypothesis(text, 0.0, (later or [sentences[first]])[-1].truncated)


def _description_in(sentence: Sentence, fit: Mapping[str, Fit]) -> str | None:
    """The sentence, if it describes the photo. A label stays only if it fits much better so."""
    texts = [text for text in sentence.readings if fit[text].is_description]
    if len(texts) == 2 and fit[texts[0]].logit > fit[texts[1]].logit + HEAD_START:
        return texts[0]
    return texts[-1] if texts else None


def _paragraphs(text: str) -> Iterator[str]:
    """The plain text of a JSON object's caption, or of Markdown. A heading counts only alone."""
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            for field in _fields(from_json(text, allow_partial="trailing-strings")):
                yield from _markdown_paragraphs(_printable(field))
            return
    yield from _markdown_paragraphs(text)


def _fields(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = value.get("caption", list(value.values()))
    if isinstance(value, list):
        return [text for each in value for text in _fields(each)]
    return [value] if isinstance(value, str) else []


def _markdown_paragraphs(text: str) -> list[str]:
    paragraphs: list[str] = []
    headings: list[str] = []
    tokens = MARKDOWN.parse(LABEL.sub(r"\1: ", text))
    for number, token in enumerate(tokens):
        if token.type == "fence":
            paragraphs += _paragraphs(token.content.strip())
        goes_on = False
        for is_a_break, spans in groupby(token.children or [], lambda t: t.type.endswith("break")):
            if is_a_break:
                continue
            marked = [span for span in spans if span.content or span.nesting]
            line = " ".join("".join(span.content for span in marked).split())
            is_bold = [span.tag for span in marked] == ["strong", "", "strong"]
            stands_out = is_bold or tokens[number - 1].type == "heading_open"
            if stands_out and not line.endswith(SENTENCE_ENDS):
                headings.append(line)
                continue
            if goes_on:  # the line before it was only wrapped
                line = f"{paragraphs.pop()} {line}"
            paragraphs.append(line)
            goes_on = not line.endswith(SENTENCE_ENDS + COLONS)
    return paragraphs or headings


def _printable(text: str) -> str:
    """Take out tags, emoji, control characters and lone surrogates, which no file can hold."""

    def is_wanted(character: str) -> bool:
        category = unicodedata.category(character)
        is_emoji = (category == "So" and character >= "\u2600") or character == "\ufe0f"
        return character.isspace() or not (is_emoji or category in ("Cc", "Cs"))

    return "".join(filter(is_wanted, TAG.sub("", text))).strip()
