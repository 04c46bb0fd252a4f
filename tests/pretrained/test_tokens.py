import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models

from rsa_caption.speakers.pretrained.tokens import TokenVocabulary
from rsa_caption.speakers.vocabulary import AFTER_WORD, BEFORE_WORD, FORBIDDEN
from tests.tiny_models import END, IMAGE, tokenizer


def byte_fallback():
    names = ["<pad>", "<s>", "</s>", "a", *(f"<0x{byte:02X}>" for byte in range(256))]
    core = Tokenizer(models.BPE({name: n for n, name in enumerate(names)}, [], byte_fallback=True))
    core.decoder = decoders.ByteFallback()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")


def vocabulary_of(words):
    return TokenVocabulary(words, len(words) + 3, 1, [END, IMAGE][: 1 + (len(words) > 260)], " ")


WORDS, FALLBACK = vocabulary_of(tokenizer()), vocabulary_of(byte_fallback())


def accepts(vocabulary, ids, state=BEFORE_WORD):
    for symbol in ids:
        if (state := vocabulary.transitions(True)[state, symbol]) == FORBIDDEN:
            return False
    return True


@settings(max_examples=1000)
@given(
    st.lists(
        st.sampled_from(b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe6\xed\xf0\xf4\xf5"), max_size=4
    )
)
def test_a_caption_may_end_exactly_when_its_bytes_are_valid(content):
    valid = bytes(content).decode(errors="ignore").encode() == bytes(content)
    assert accepts(FALLBACK, [3, *(4 + byte for byte in content), END]) == valid


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc", "Z"]), min_size=1).map("日本{}".format)
)
def test_any_text_is_spelt_and_no_part_of_a_character_ends_it(text):
    ids = WORDS.encode(text)
    assert WORDS.decode(ids) == text.rstrip("\ufffd")
    for length in range(1, len(ids) + 1):
        said = tokenizer_text(ids[:length])
        if "\ufffd" not in text and said.strip():
            assert accepts(WORDS, [*ids[:length], END]) == ("\ufffd" not in said)


def tokenizer_text(ids):
    return WORDS._tokenizer.decode(ids)


@pytest.mark.parametrize("ids", [[END], [0], [len(WORDS) - 1], [*WORDS.encode(" "), IMAGE]])
def test_no_control_token_and_no_empty_caption(ids):
    assert not accepts(WORDS, ids)


def test_a_prefix_is_text_and_its_last_word_stays_whole():
    assert IMAGE not in WORDS.encode("<image>")
    space, letter, comma = (WORDS.symbols.index(symbol) for symbol in (" red", "s", ","))
    assert [accepts(WORDS, [n], AFTER_WORD) for n in (space, letter, comma)] == [True, False, True]
