"""Each family, held by log-probability to transformers' own processor, model and `generate`."""

import shutil
from functools import cache

import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rsa_caption import InputError, Options, decode
from rsa_caption.speakers.pretrained.chat import SEVERAL_IMAGES_PREAMBLE
from rsa_caption.speakers.pretrained.families import FAMILIES
from rsa_caption.speakers.pretrained.loading import load_speaker
from rsa_caption.speakers.pretrained.qwen import MOST_TOKENS, nearest_grid
from rsa_caption.speakers.pretrained.templates import chat_template
from tests.helpers import assert_same
from tests.tiny_models import (
    BUILDERS,
    BY_TOKENS,
    CHATS,
    IMAGE,
    QWEN_IMAGE,
    QWEN_VIDEO,
    without_num2words,
)
from tests.toys import drawing

CPU = torch.device("cpu")
PROMPT = "Describe this image."
PICTURES = [
    drawing("red", "ball").resize((90, 40)),
    drawing("blue", "flag").resize((30, 50)),
    drawing("red", "flag"),
]
TASKS = {"paligemma": "caption en", "paligemma2": "caption en", "florence2": "<CAPTION>"}
# What the plain-text templates must make of the prompt.
TEXTS = {
    "joycaption": f"<s>System:You are a helpful image captioner.</s>User:<image>{PROMPT}</s>"
    "Assistant:",
    "plain-llava": f"<image>\n{PROMPT}</s>",
}
UNSPLIT = {"do_image_splitting": False, "size": {"longest_edge": 32}}
SETTINGS = {"idefics3": UNSPLIT, "smolvlm2": UNSPLIT, "idefics2": {"do_image_splitting": False}}
ENCODER_DECODERS = ("florence2", "vit-gpt2")


@pytest.fixture(scope="module")
def speaker_of(tiny):
    return cache(
        lambda kind: load_speaker(tiny(kind), CPU, True, PROMPT if kind in CHATS else None)
    )


class Reference:
    """A model as transformers' manual runs it, with none of our code."""

    def __init__(self, kind, folder):
        self.kind = kind
        self.model = hf.AutoModelForImageTextToText.from_pretrained(folder)
        loader = hf.AutoProcessor if kind in CHATS or kind in TASKS else hf.AutoImageProcessor
        with without_num2words():
            self.processor = loader.from_pretrained(folder, **SETTINGS.get(kind, {}))

    def inputs(self, pictures, prompt=PROMPT):
        if self.kind in TEXTS or self.kind in TASKS:
            text = (TEXTS | TASKS)[self.kind]
            inputs = self.processor(images=pictures, text=[text], return_tensors="pt")
            return {name: value for name, value in inputs.items() if name != "labels"}
        if self.kind not in CHATS:
            return self.processor(images=pictures, return_tensors="pt")
        content = [{"type": "image", "image": picture} for picture in pictures]
        return self.processor.apply_chat_template(
            [{"role": "user", "content": [*content, {"type": "text", "text": prompt}]}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )

    def generate(self, picture, length):
        """All the tokens, and the log-probabilities [position, symbol] before the last `length`."""
        count = length + 1 if self.kind == "florence2" else length  # its first token is forced
        found = self.model.generate(
            **self.inputs([picture]),
            min_new_tokens=count,
            max_new_tokens=count,
            output_logits=True,
            return_dict_in_generate=True,
            suppress_tokens=[IMAGE, QWEN_IMAGE, QWEN_VIDEO],  # which random weights may say
        )
        return found.sequences, torch.cat(found.logits[-length:]).log_softmax(dim=-1)

    @torch.no_grad()
    def uncached(self, picture, tokens, length):
        """The same log-probabilities, from one pass."""
        inputs = dict(self.inputs([picture]))
        inputs["decoder_input_ids" if self.kind in ENCODER_DECODERS else "input_ids"] = tokens
        if self.kind not in ENCODER_DECODERS:
            answer_type = 1 if self.kind.startswith("paligemma") else 0
            fills = {"attention_mask": 1, "token_type_ids": answer_type, "mm_token_type_ids": 0}
            for name in fills.keys() & inputs.keys():
                inputs[name] = torch.nn.functional.pad(inputs[name], (0, length), value=fills[name])
        logits = self.model(**inputs, use_cache=False).logits
        return logits[0, -length - 1 : -1].log_softmax(dim=-1)


def stepped(speaker, features, said):
    """Log S0 [image, position, symbol] before each of the symbols `said` [image, position]."""
    rows = torch.arange(len(features))
    state = speaker.start(features)
    found = []
    for symbols in [rows * 0 + speaker.vocabulary.start, *said.T[:-1]]:
        scores, state = speaker.step(speaker.reorder(state, rows), symbols)
        found.append(scores[rows])
    return torch.stack(found, dim=1)


@pytest.mark.parametrize("kind", BY_TOKENS)
def test_log_probabilities_are_those_of_generate_and_of_an_uncached_pass(kind, tiny, speaker_of):
    speaker = speaker_of(kind)
    reference = Reference(kind, tiny(kind))
    length = 5
    pictures = [speaker.encoder.shrink(picture) for picture in PICTURES[:2]]
    generated = [reference.generate(picture, length) for picture in pictures]
    said = torch.cat([tokens[:, -length:] for tokens, _ in generated])
    found = stepped(speaker, speaker.encode(PICTURES[:2]), said)
    for picture, (tokens, expected), log_s0 in zip(pictures, generated, found, strict=True):
        assert_close(log_s0, expected, atol=1e-3, rtol=0)
        assert_close(log_s0, reference.uncached(picture, tokens, length), atol=1e-3, rtol=0)
    # The comparison means something only if the picture matters to the model.
    assert (found[0, 0] - found[1, 0]).abs().max() > 0.01


@pytest.mark.parametrize("kind", BY_TOKENS)
def test_a_batch_of_trials_equals_each_alone(kind, speaker_of):
    speaker = speaker_of(kind)
    options = Options(alpha=3, beam=2, max_length=4, cutoff=0.05)
    features = speaker.encode(PICTURES)
    trials = [[0, 1, 2], [2, 1]]
    alone = [decode(speaker, features, [trial], options)[0] for trial in trials]
    assert_same(decode(speaker, features, trials, options), alone)


@pytest.mark.parametrize("kind", ["smolvlm2", "llava", "qwen2.5", "qwen3", "gemma3", "internvl"])
def test_one_prompt_shows_the_images_in_order(kind, tiny, speaker_of):
    speaker = speaker_of(kind)
    reference = Reference(kind, tiny(kind))
    pictures = [speaker.encoder.shrink(picture) for picture in PICTURES]
    inputs = reference.inputs(pictures, SEVERAL_IMAGES_PREAMBLE + PROMPT)
    shown = speaker.with_prompts(speaker.encode(PICTURES), [(0, 1, 2)])
    found = stepped(shown, torch.tensor([0]), said=torch.zeros(1, 1))
    expected = reference.model(**inputs).logits[:, -1:].log_softmax(dim=-1)
    assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["joycaption", "onevision"])
def test_one_prompt_is_refused_where_several_images_do_not_fit(kind, speaker_of):
    speaker = speaker_of(kind)
    with pytest.raises(InputError, match="cannot show this model several images"):
        decode(speaker, speaker.encode(PICTURES), options=Options(method="one-prompt"))


def test_every_family_of_the_table_is_tested(tiny):
    tested = {hf.AutoConfig.from_pretrained(tiny(kind)).model_type for kind in BUILDERS}
    assert FAMILIES.keys() <= tested


def test_which_models_write_only_english(speaker_of):
    english_only = {kind for kind in BY_TOKENS if speaker_of(kind).english_only}
    assert english_only == {"idefics3", "smolvlm2", "florence2", "blip", "vit-gpt2"}


def test_qwen_sees_a_picture_in_its_own_shape(speaker_of):
    speaker = speaker_of("qwen2.5")
    sizes = [speaker.encoder.shrink(picture).size for picture in PICTURES]
    assert sizes == [(7 * 28, 3 * 28), (4 * 28, 6 * 28), (4 * 28, 5 * 28)]


def test_qwens_embedding_is_the_mean_of_its_tokens(tiny, speaker_of):
    speaker = speaker_of("qwen2.5")
    reference = Reference("qwen2.5", tiny("qwen2.5"))
    inputs = reference.inputs([speaker.encoder.shrink(picture) for picture in PICTURES])
    encoded = reference.model.model.get_image_features(inputs.pixel_values, inputs.image_grid_thw)
    expected = torch.stack([tokens.mean(dim=0) for tokens in encoded.pooler_output])
    assert_close(speaker.embed(speaker.encode(PICTURES)), expected, atol=1e-3, rtol=1e-4)


@given(st.integers(1, 20_000), st.integers(1, 20_000))
def test_a_grid_keeps_the_shape_and_is_its_own_nearest(width, height):
    columns, rows = nearest_grid(width / height, MOST_TOKENS)
    assert 192 <= columns * rows <= 256
    assert nearest_grid(columns / rows, MOST_TOKENS) == (columns, rows)
    if 1 / 4 <= width / height <= 4:
        assert columns / rows == pytest.approx(width / height, rel=0.04)


def test_a_template_that_always_opens_the_reasoning_has_it_closed(tiny):
    processor = hf.AutoProcessor.from_pretrained(tiny("qwen3"))
    processor.chat_template = processor.chat_template.replace("Assistant:", "Assistant:<think>\n")
    found = chat_template(processor).inputs(PICTURES[:1], PROMPT)["input_ids"][0].tolist()
    ending = processor.tokenizer.encode("<think>\n\n</think>\n\n", add_special_tokens=False)
    assert found[-len(ending) :] == ending


def test_qwen3_keeps_one_frame_of_pixels_in_place_of_its_levels(speaker_of):
    speaker = speaker_of("qwen3")
    pictures = speaker.adapter.processor.image_processor
    features = speaker.encode(PICTURES)
    assert features.size(2) == 3 * (pictures.patch_size * pictures.merge_size) ** 2
    assert speaker.embed(features).std(dim=0).any()


def test_florence_in_its_first_format_is_refused_with_a_converted_ones_name(tiny, tmp_path):
    folder = shutil.copytree(tiny("florence2"), tmp_path / "first")
    path = folder / "tokenizer_config.json"
    path.write_text(path.read_text().replace('"image_token"', '"other_token"'))
    with pytest.raises(InputError, match="florence-community/Florence-2-base"):
        load_speaker(folder, CPU, True, None)
