"""Edits to an English caption's text that need no model."""

import re
import unicodedata
from collections.abc import Collection

PICTURE = r"(?:image|photo|photograph|picture)"
OPENING = re.compile(
    rf"""(?:
        in\ (?:this|the)\ {PICTURE},?
            (?:\ (?:(?:we|i|you)\ can\ see|(?:we|i|you)\ see|there\ (?:is|are)))?
      | (?:the\ (?:main\ )?subject\ (?:of|in)\ )?(?:this|the)\ {PICTURE}
            \ (?:is\ of|is|shows|depicts|features|displays|contains|captures|showcases|presents)
      | the\ main\ subject\ is
      | (?:this\ is\ |here\ is\ )?an?\ {PICTURE}\ of
      | (?:this|here)\ is | (?:we|i|you)\ can\ see | alt\ text:
    ):?\ +""",
    re.IGNORECASE | re.VERBOSE,
)
# Where a clause begins. A comma or "and" between adjectives, as in "red, white and blue", is not.
CLAUSE = re.compile(
    r""",?\ (?:and\ )?(?:with|that|which|who|while|featuring|displaying|showing|bearing|wearing
        |holding|has|have|displays|shows|features|against|on|in|at|by|from|for|near|next\ to)\b
      | (?:,\ and|,|\ and)(?=\ (?:an?|the|his|her|its|their|he|she|it|they|is|are)\b)
      | ,(?=\ (?:\w+ing|size|number)\b)
      | [.!?;](?=\ )""",
    re.VERBOSE,
)
# Text that a model claims to have read: a number, a quotation, or words that introduce one.
READING = re.compile(
    r"""(?:\b(?:size|number|model)\ )?\S*\d\S* | ["“] | (?<!\w)['‘]
      | \b(?:says|saying|reads|written|labell?ed|titled|spells|spelling)\b
      | \bthe\ (?:words?|letters?|name|text|number(?!\ of)|phrase|brand|time|date)\b""",  # noqa: RUF001
    re.VERBOSE,
)
CLAIM = re.compile(r""" ?["“]?[^"”,.]*""")
# Capitalised words, and what makes an adjective of them: "Nike brand", "Disney-themed".
NAME = re.compile(
    r"(?<=[^.!?]) (?P<name>[A-Z][\w'&]+(?:[ -][A-Z][\w'&]+)*)(?: brand(?:ed)?\b|-[a-z]+)?"
)
NOT_NAMES = frozenset(["tv", "suv", "led", "lcd", "dvd", "usb"])
FUNCTION_WORDS = frozenset(
    "a an the and or of in on at to by for from with that which who is are has have it its his "  # noqa: SIM905
    "her their as near against while into between than was were says reads shows".split()
)
# What is left of "two bars, one for 2024", and a verb that needs what followed it.
BARE_PRONOUN = re.compile(r"(?:,| and| with| the) (?:one|each|both|other|another|first|second)$")
PARTICIPLE = re.compile(r"\w{2}(?:ing|\wed)$")
SELF_CONTAINED = re.compile(r"[,.!?;]| (?:and|with|that|which|while|\w+ing|has|is)\b")  # a clause
SENTENCE_BREAK = re.compile(r"(?<=[.!?]) ")
LOOP = 5  # words
SENTENCE_ENDS = ".!?。"


def words_of(text: str) -> tuple[str, ...]:
    """The words, without case or punctuation. Captions with the same words count as one."""
    text = text.casefold()
    if text.isascii():
        return tuple(re.findall(r"\w+", text))
    # \w leaves out combining marks, which are the vowels of Hindi and Thai.
    spaced = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return tuple("".join(spaced).split())


def without_opening(text: str) -> str:
    """Cut off an opening such as "The image shows"."""
    while (opening := OPENING.match(text)) and opening.end() < len(text):
        text = text[opening.end() :]
    return text


def without_full_stop(text: str) -> str:
    """Take off the marks that close the sentence, so that it can go on."""
    return text.rstrip(SENTENCE_ENDS + " ")


def with_full_stop(text: str) -> str:
    """Add a full stop, unless the sentence is closed already."""
    return text if text.rstrip('"').endswith(tuple(SENTENCE_ENDS)) else f"{text.rstrip(',;:')}."


def shortenings(text: str, keep: int = 0) -> list[str]:
    """The text cut before each of its clauses, shortest first. Each is longer than `keep`."""
    cuts = (_up_to(text, clause.start()) for clause in CLAUSE.finditer(text))
    return list(dict.fromkeys(cut for cut in cuts if len(cut) > keep))


def without_markdown(text: str) -> str:
    """Take out emphasis marks, and cut the text before a heading or a list."""
    text = re.sub(r"\*+|`+", "", text).lstrip("#- ")
    return re.split(r" #+ |(?<=[.:]) (?:-|\d+\.) ", text, maxsplit=1)[0]


def without_broken_end(text: str, keep: int) -> str:
    """A truncated text's whole sentences or, failing that, its whole clauses. It may be empty."""
    *whole, last = SENTENCE_BREAK.split(text)
    if last.endswith(tuple(SENTENCE_ENDS)):
        return text
    if len(" ".join(whole)) > max(keep, 0):
        return " ".join(whole)
    clauses = shortenings(text, keep)
    return clauses[-1] if clauses else ""


def without_loop(text: str) -> str:
    """Cut before the first sentence that repeats a run of five words, or an earlier sentence."""
    sentences = SENTENCE_BREAK.split(text)
    seen = set()
    for number, sentence in enumerate(sentences):
        words = words_of(sentence)
        runs = [words[n : n + LOOP] for n in range(max(1, len(words) - LOOP + 1))]
        for run in runs:
            if run in seen and number > 0:
                return " ".join(sentences[:number])
            seen.add(run)
    return text


def without_readings(text: str, supplied: Collection[str]) -> str:
    """Cut the numbers and quotations that the user did not supply.

    The first sentence is cut at a clause, and a later one that holds any is dropped.
    """
    first, *later = SENTENCE_BREAK.split(text)
    kept = [sentence for sentence in later if _cut_at_reading(sentence, supplied) == sentence]
    return _joined(_cut_at_reading(first, supplied), kept)


def without_names(text: str, supplied: Collection[str]) -> str:
    """Cut the capitalised names that the user did not supply. Sentences stay whole."""
    first, *later = (_cut_names(sentence, supplied) for sentence in SENTENCE_BREAK.split(text))
    return _joined(first, [each for each in later if each.endswith(tuple(SENTENCE_ENDS))])


def _joined(first: str, later: list[str]) -> str:
    return " ".join([with_full_stop(first), *later]) if first and later else first


def _cut_at_reading(text: str, supplied: Collection[str]) -> str:
    """Cut before the first clause with a number or a quotation that the user did not supply.

    A number in the first clause is taken out, if a noun follows it. If no whole phrase would be
    left, the result is empty.
    """
    allowed_until = -1
    for reading in READING.finditer(text):
        if reading.start() <= allowed_until:  # within a supplied quotation, or closing it
            continue
        # A number is its own claim. Other readings introduce the words that follow.
        is_number = any(character.isdigit() for character in reading[0])
        following = CLAIM.match(text[reading.end() :])
        claim = reading[0].split()[-1] if is_number or not following else following[0]
        if _is_supplied(claim, supplied):
            allowed_until = reading.end() if is_number else reading.end() + len(claim)
            continue
        if earlier := _whole_start(text, reading.end()):
            return earlier
        if is_number and _goes_on_with_a_noun(text[reading.end() :]):
            return _cut_at_reading(_without_span(text, *reading.span()), supplied)
        is_a_verb = reading[0].isalpha()  # as in "a sign says"
        return _up_to(text, reading.start()) if is_a_verb else ""
    return text


def _cut_names(text: str, supplied: Collection[str]) -> str:
    """A name before a noun is taken out ("black Nike shorts"). Any other takes its clause too."""
    for name in NAME.finditer(text):
        if _is_supplied(name["name"], supplied) or name["name"].lower() in NOT_NAMES:
            continue
        if _goes_on_with_a_noun(text[name.end() :]):
            return _cut_names(_without_span(text, name.start(), name.end()), supplied)
        return _whole_start(text, name.end())
    return text


def _goes_on_with_a_noun(rest: str) -> bool:
    following = re.match(r" ([a-z][\w-]*|[A-Z]-\w+)", rest)
    return following is not None and following[1] not in FUNCTION_WORDS


def _whole_start(text: str, end: int) -> str:
    """The longest start of the text before `end` that is a whole phrase. It may be empty."""
    for start in reversed(shortenings(text[:end])):
        if not PARTICIPLE.search(start) or SELF_CONTAINED.match(text[len(start) :]):
            return start
    return ""


def _is_supplied(claim: str, supplied: Collection[str]) -> bool:
    words = words_of(claim)
    return bool(words) and all(word in supplied for word in words)


def _up_to(text: str, end: int) -> str:
    """The words before `end`, less any that would dangle there."""
    words = text[:end].split()
    while words and words[-1].rstrip(",;:").lower() in FUNCTION_WORDS - {"it"}:
        words.pop()
    start = " ".join(words).rstrip(",;:")
    pronoun = BARE_PRONOUN.search(start)
    return _up_to(start, pronoun.start()) if pronoun else start


def _without_span(text: str, start: int, end: int) -> str:
    """The text less some words, with "a" or "an" made to agree with the word that now follows."""
    before = text[:start].rstrip()
    after = text[end:].lstrip()
    if article := re.search(r"\b([Aa])n?$", before):
        before = before[: article.start()] + article[1] + ("n" if after[:1] in "aeiou" else "")
    return f"{before} {after}".strip()
