"""The words in which two captions differ."""

from difflib import SequenceMatcher
from string import punctuation


def mark_differences(text: str, other: str) -> list[str]:
    """The text as runs of words that are in turn shared with the other and its own.

    Letter case and punctuation do not count. A run may be empty.
    """
    words = text.split()
    runs = [""]
    done = 0
    matcher = SequenceMatcher(None, _compared(text), _compared(other), autojunk=False)
    for match in matcher.get_matching_blocks():
        runs.append(" ".join(words[done : match.a]))
        done = match.a + match.size
        runs.append(" ".join(words[match.a : done]))
    return runs


def _compared(text: str) -> list[str]:
    return [word.strip(punctuation).casefold() for word in text.split()]
