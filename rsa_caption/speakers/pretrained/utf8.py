"""An automaton that accepts well-formed UTF-8, for tokens that hold part of a character.

A state is the unfinished character that has been read so far. Most unfinished characters differ
only in how many continuation bytes they still need, so one example stands for each number.
"""

import codecs

# Each state, as the bytes of its example. State `n`, up to 3, needs any `n` continuation bytes.
# The last four are the lead bytes that restrict the byte after them.
PENDING = (
    b"",  # between characters
    b"\xc2",  # needs one more byte
    b"\xe1",  # needs two
    b"\xf1",  # needs three
    b"\xe0",  # must not go on to an overlong three-byte form
    b"\xed",  # must not go on to a surrogate
    b"\xf0",  # must not go on to an overlong four-byte form
    b"\xf4",  # must not go past U+10FFFF
)
CONTINUATION = b"\x80"


def next_state(state: int, content: bytes) -> int | None:
    """The state after reading `content`, or None if that is not UTF-8 however it goes on."""
    content = PENDING[state] + content
    try:
        _, consumed = codecs.utf_8_decode(content, "strict", False)  # stops before a partial one
        unfinished = content[consumed:]
        if unfinished in PENDING:
            return PENDING.index(unfinished)
        missing = _character_length(unfinished[0]) - len(unfinished)
        # The partial decoding lets the start of a surrogate pass, so finish the character too.
        (unfinished + CONTINUATION * missing).decode()
    except UnicodeDecodeError:
        return None
    return missing


def _character_length(lead_byte: int) -> int:
    if lead_byte < 0xE0:
        return 2
    if lead_byte < 0xF0:
        return 3
    return 4
