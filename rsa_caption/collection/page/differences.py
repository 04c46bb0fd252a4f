"""The words in which two captions differ."""

from difflib import SequenceMatcher


def mark_differences(first: str, second: str) -> tuple[list[str], list[str]]:
    """Each text as runs of words that are in turn shared and its own. A run may be empty."""
    first_words = first.split()
    second_words = second.split()
    matches = SequenceMatcher(None, first_words, second_words, autojunk=False).get_matching_blocks()
    return (
        _runs(first_words, [range(match.a, match.a + match.size) for match in matches]),
        _runs(second_words, [range(match.b, match.b + match.size) for match in matches]),
    )


def _runs(words: list[str], shared: list[range]) -> list[str]:
    runs = [""]
    done = 0
    for span in shared:
        runs.append(" ".join(words[done : span.start]))
        runs.append(" ".join(words[span.start : span.stop]))
        done = span.stop
    return runs
