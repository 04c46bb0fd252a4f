"""From what a chat model wrote to the caption in it."""

import re
from itertools import takewhile

from rsa_caption.decoding.hypotheses import Hypothesis
from rsa_caption.pipeline import wording
from rsa_caption.pipeline.languages import SENTENCE_ENDS, Language
from rsa_caption.speakers.whole import Reply

# A server with no parser for a model's reasoning leaves it in the reply. The chat template may
# have written the opening mark, and a reply that is cut short lacks the closing one.
THOUGHT_OPENS = re.compile(r"<think(?:ing)?>|\[THINK\]|◁think▷|<\|channel>thought")
THOUGHT_CLOSES = re.compile(r"</think(?:ing)?>|\[/THINK\]|◁/think▷|<channel\|>")
# One that has neither mark can be told only by how it begins.
THOUGHT_BEGINS = re.compile(
    r"\s*(?:(?:okay|ok|so|alright|got it|hmm|first)[,.]|let's|let me|the user|(?:i|we) need)",
    re.IGNORECASE,
)
MARKS = re.compile(r"</?answer>|<\|\w+\|>|<end_of_(?:turn|utterance)>|</s>")
INTRODUCTION = re.compile(
    r"\A(?:(?:here|sure|okay|certainly)\b[^\n]*:\**\n|\W*caption\W*:\**)", re.I
)
QUOTED = re.compile(r"""["“„«「]([^"“”„«»「」]+)["”“»」]""")
REFUSAL = re.compile(
    r"""(?:i'm\ |i\ am\ )?sorry[,.] | i\ apologi[sz]e | as\ an\ ai\b
      | i(?:'m|\ am)\ (?:unable|not\ able)\b | i\ (?:can't|cannot|won't|don't\ see)\b""",
    re.IGNORECASE | re.VERBOSE,
)
FIRST_PHOTO = re.compile(rf"\bfirst (?={wording.PICTURE}\b)", re.IGNORECASE)
OTHER_PHOTO = re.compile(
    rf"\b(?:(?:second|other|both|two) {wording.PICTURE}s?|the second|unlike|whereas|compared)\b",
    re.IGNORECASE,
)


def caption_in(
    reply: Reply, language: Language, one_sentence: bool, saw_a_rival: bool = False
) -> Hypothesis | None:
    """The reply as one line of plain text, or None if it holds no caption."""
    if is_refusal(reply):
        return None
    text = _said(reply)
    if quoted := QUOTED.fullmatch(text):
        text = quoted[1].strip()
    truncated = reply.truncated
    if one_sentence:
        first = language.first_sentence(text)
        truncated = truncated and not first.endswith(SENTENCE_ENDS)
        text = first
    if saw_a_rival:
        text = _of_the_first_photo(text)
    return Hypothesis(text, score=0.0, truncated=truncated) if wording.words_of(text) else None


def is_refusal(reply: Reply) -> bool:
    """Whether the server says that it is one, or it begins as an English one does."""
    text = _said(reply).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return reply.refused or bool(REFUSAL.match(text))


def ran_out_while_thinking(reply: Reply) -> bool:
    """Whether the limit on tokens came before the caption began."""
    return reply.truncated and not reply.refused and not _said(reply)


def _said(reply: Reply) -> str:
    *thoughts, text = THOUGHT_CLOSES.split(reply.text)
    if reply.truncated and not thoughts and THOUGHT_BEGINS.match(text):
        return ""
    text = THOUGHT_OPENS.split(text)[0]
    text = INTRODUCTION.sub("", MARKS.sub("", text).strip())
    printable = (c for c in text if c.isspace() or not _is_control(c))
    return " ".join("".join(printable).split())


def _is_control(character: str) -> bool:
    """Or half of a character, which JSON can hold and a file cannot."""
    return character < " " or "\x7f" <= character <= "\x9f" or "\ud800" <= character <= "\udfff"


def _of_the_first_photo(text: str) -> str:
    """A caption is read beside its own photo alone, so it may not speak of another."""
    sentences = wording.SENTENCE_BREAK.split(FIRST_PHOTO.sub("", text))
    return " ".join(takewhile(lambda each: not OTHER_PHOTO.search(each), sentences))
