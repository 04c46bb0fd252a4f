"""The language of the captions, and the edits that are safe in it.

The rules of `wording` know English words and capitals. In another language a caption is only
ever cut between sentences: what follows an opening may be in a case that cannot stand alone, a
capital may not mark a name, and we cannot find the clause that a number belongs to.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from rsa_caption.errors import InputError, needing_extra
from rsa_caption.pipeline import wording
from rsa_caption.prompts import IN_LANGUAGE

FULL_STOPS = {  # where it is not "."
    "。": ("ja", "zh", "yue"),
    "।": ("as", "bn", "hi", "ne", "or", "pa"),
    "\N{ARABIC FULL STOP}": ("ur",),
    "\N{ARMENIAN FULL STOP}": ("hy",),
    "።": ("am", "ti"),
    "။": ("my",),
    "។": ("km",),
    "": ("lo", "th"),
}
WITHOUT_SPACES = ("ja", "zh", "yue")
WIDE_ENDS = "。\N{FULLWIDTH EXCLAMATION MARK}\N{FULLWIDTH QUESTION MARK}"
WIDE_COMMAS = "、\N{FULLWIDTH COMMA}"
SURE_ENDS = "!?؟" + "".join(FULL_STOPS)
SENTENCE_ENDS = tuple("." + SURE_ENDS + WIDE_ENDS)
CLOSING_QUOTES = '"“”»«」』'
# A point after a short word or a number may not end the sentence: "z. B.", "3. Mai".
SENTENCE_END = re.compile(
    rf"""[{WIDE_ENDS}]+(?![{WIDE_ENDS}{CLOSING_QUOTES}])
      | (?:[{SURE_ENDS}] | (?<=[^\W\d]{{5}})\. | (?<=[가-힣])\.)(?=\ (?![{CLOSING_QUOTES}]))""",
    re.VERBOSE,
)
READING = re.compile(r"""\d+ | ["“„«»「『] [^"“”«»」』]+ ["“”«»」』]""", re.VERBOSE)
LEAST_BYTES = 20  # of a text whose language can be told
LEAST_ODDS = 0.2  # of the right language against the likeliest


@dataclass(frozen=True)
class Language:
    """Any language but English.

    Attributes:
        tag: As in "de" or "pt-BR".
        name: In English, for the prompt.
    """

    tag: str
    name: str

    @property
    def is_english(self) -> bool:
        return isinstance(self, English)

    def asking(self, prompt: str) -> str:
        """The prompt, with the request for this language."""
        return prompt if self.is_english else f"{prompt} {IN_LANGUAGE.format(language=self.name)}"

    def first_sentence(self, text: str, keep: int = 0) -> str:
        """The text up to the first end of a sentence that leaves more than `keep` characters."""
        return next((text[:end] for end in _sentence_ends(text) if end > keep), text)

    def joined(self, sentences: Sequence[str]) -> str:
        """The sentences as one text."""
        return ("" if self._code in WITHOUT_SPACES else " ").join(sentences)

    def is_clearly_not_that_of(self, text: str) -> bool:
        """Whether the text is in another language. A few words are too few to tell by."""
        if len(text.encode()) < LEAST_BYTES:
            return False
        chances = dict(_identifier().rank(text))
        return bool(chances.get(self._code, 1) < LEAST_ODDS * max(chances.values()))

    def shortenings(self, text: str, keep: int = 0) -> list[str]:
        """The ways to end the text early, shortest first. Each is longer than `keep`."""
        return [text[:end] for end in _sentence_ends(text) if keep < end < len(text)]

    def without_broken_end(self, text: str, keep: int) -> str:
        """The whole sentences of a truncated text. There may be none."""
        ends = [end for end in _sentence_ends(f"{text} ") if end > keep]
        return text[: ends[-1]] if ends else ""

    def cut_at_a_word(self, text: str, room: int) -> str:
        """Cut a text that is too long down to `room` characters, between words if possible."""
        if self._code in WITHOUT_SPACES:
            comma = max(text.rfind(each, 0, room + 1) for each in WIDE_COMMAS)
            return text[:comma] if comma > room // 2 else text[:room]
        return text[: room + 1].rpartition(" ")[0] or text[:room]

    def without_loop(self, text: str) -> str:
        """Cut before the first sentence that repeats an earlier one."""
        seen = set()
        start = 0
        for end in [*_sentence_ends(text), len(text)]:
            words = wording.words_of(text[start:end])
            if words in seen:
                return text[:start]
            seen.add(words)
            start = end
        return text

    def has_readings(self, text: str, supplied: Collection[str]) -> bool:
        """Whether the text has a number or a quotation that the user did not supply."""
        claims = (wording.words_of(claim) for claim in READING.findall(text))
        return any(word not in supplied for claim in claims for word in claim)

    def with_full_stop(self, text: str) -> str:
        """Add this language's full stop, unless the sentence is closed already."""
        if text.rstrip(CLOSING_QUOTES + " ").endswith(SENTENCE_ENDS):
            return text
        full_stop = next((stop for stop, codes in FULL_STOPS.items() if self._code in codes), ".")
        return text.rstrip(",;:" + WIDE_COMMAS) + full_stop

    def without_full_stop(self, text: str) -> str:
        """Take off the marks that close the sentence, so that it can go on."""
        return text.rstrip("".join(SENTENCE_ENDS) + " ")

    @property
    def _code(self) -> str:
        return self.tag.partition("-")[0]


class English(Language):
    """The default, for which nothing is added to the prompt."""

    shortenings = staticmethod(wording.shortenings)
    without_broken_end = staticmethod(wording.without_broken_end)
    without_loop = staticmethod(wording.without_loop)
    with_full_stop = staticmethod(wording.with_full_stop)
    without_full_stop = staticmethod(wording.without_full_stop)

    def first_sentence(self, text: str, keep: int = 0) -> str:
        ends = (match.start() for match in wording.SENTENCE_BREAK.finditer(text))
        return next((text[:end] for end in ends if end > keep), text)


ENGLISH = English("en", "English")


def language_named(name: str | None) -> Language:
    """Find a language by a tag such as "de" or "pt-BR", or an English name such as "German"."""
    if name is None:
        return ENGLISH
    with needing_extra("language"):
        from babel import Locale, UnknownLocaleError

    typed = str(name).strip().casefold()
    codes = {english.casefold(): code for code, english in Locale("en").languages.items()}
    try:
        locale = Locale.parse(codes.get(typed, typed.replace("-", "_")))
    except (ValueError, TypeError, UnknownLocaleError):
        locale = None
    if locale is None or not locale.english_name:
        raise InputError(f"language must be a tag such as de, ja or pt-BR, not {name!r}")
    if locale.language == "en":
        return ENGLISH
    return Language(str(locale).replace("_", "-"), locale.english_name)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # of the extra vlm, as chat models

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _sentence_ends(text: str) -> list[int]:
    ends = (match.end() for match in SENTENCE_END.finditer(text))
    return [end for end in ends if not text[end:].lstrip()[:1].islower()]
