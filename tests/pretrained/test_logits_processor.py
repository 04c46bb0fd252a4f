"""The listener inside transformers' own `generate`, held to our search and to the equations."""

import math
import subprocess
import sys
from functools import cache

import pytest
import torch
import transformers as hf

import rsa_caption
from rsa_caption import InputError, Options, PragmaticLogitsProcessor, decode
from tests.helpers import Wrapped
from tests.tiny_models import END, PAD, START
from tests.toys import drawing

PICTURES = [drawing(colour, shape) for colour in ("red", "blue") for shape in ("ball", "flag")]
LENGTH = 8
GREEDY = {"max_new_tokens": LENGTH, "do_sample": False}


class Fed(Wrapped):
    """Notes the tokens that a greedy search says. Like `generate`, it may say any."""

    def __init__(self, speaker):
        super().__init__(speaker)
        anything = torch.ones(2, len(speaker.vocabulary), dtype=torch.long)
        speaker.vocabulary.transitions = lambda known_words: anything

    def start(self, features):
        self.symbols = []
        return self.speaker.start(features)

    def step(self, state, symbols):
        self.symbols.append(int(symbols[0]))
        return self.speaker.step(state, symbols)


@pytest.fixture(scope="module")
def models(tiny):
    """From a kind to our speaker, transformers' own model, and its inputs for all the pictures."""

    @cache
    def load(kind):
        speaker = Fed(rsa_caption.load(tiny(kind), device="cpu", exact=True).speaker)
        each = [speaker.adapter.inputs(speaker.encoder.shrink(picture)) for picture in PICTURES]
        inputs = {name: torch.cat([one[name] for one in each]) for name in each[0]}
        return speaker, hf.AutoModelForImageTextToText.from_pretrained(tiny(kind)), inputs

    return load


@pytest.mark.parametrize("kind", ["idefics3", "vit-gpt2"])
def test_greedy_generate_says_what_our_search_says(kind, models):
    speaker, model, inputs = models(kind)
    features = speaker.encode(PICTURES)
    captions = set()
    for settings in [
        {"alpha": 0},
        {"alpha": 20, "belief": "carried"},
        {"alpha": 20, "belief": "reset"},
        {"alpha": 20, "prior": 0.05, "listener_rationality": 0.5, "cutoff": 0.3},
    ]:
        decode(speaker, features, [[0, 1, 2, 3]], Options(beam=1, max_length=LENGTH, **settings))
        expected = speaker.symbols[1:]
        processor = PragmaticLogitsProcessor(4, **settings)
        rows = model.generate(**inputs, **GREEDY, logits_processor=[processor])
        prompt_length = inputs["input_ids"].size(1) if "input_ids" in inputs else 1
        assert rows[:, prompt_length:].tolist() == [[*expected, END][:LENGTH]] * 4
        captions.add(tuple(expected))
    assert len(captions) == 4  # so every setting has a say


@pytest.fixture(scope="module")
def model():
    """A language model with six words. A row's prompt stands for its image."""
    torch.manual_seed(1)
    ids = {"pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
    sizes = {"vocab_size": 6, "n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    return hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, **ids)).eval()


def generate(model, prompts, processor, **settings):
    width = max(map(len, prompts))
    ids = torch.tensor([[PAD] * (width - len(prompt)) + prompt for prompt in prompts])
    settings = GREEDY | settings
    found = model.generate(ids, attention_mask=ids != PAD, logits_processor=[processor], **settings)
    if settings.get("return_dict_in_generate"):
        return found.sequences[:, width:].tolist(), found.sequences_scores.tolist()
    return [[token for token in row if token != PAD] for row in found[:, width:].tolist()]


@torch.no_grad()
def s1_by_hand(model, prompts, caption, alpha):
    """The probability of a caption, in plain arithmetic and with no cache."""
    belief, probability = torch.ones(len(prompts), 1), 1.0
    for position, token in enumerate(caption):
        logits = [model(torch.tensor([each + caption[:position]])).logits for each in prompts]
        s0 = torch.stack([each[0, -1].softmax(dim=0) for each in logits])
        l0 = s0 * belief / (s0 * belief).sum(dim=0)
        s1 = s0[0] * l0[0] ** alpha
        probability *= (s1[token] / s1.sum()).item()
        belief = l0[:, token, None]
    return probability


def test_each_beam_carries_its_own_belief(model):
    prompts = [[3], [4, 5], [5]]
    beams = {"num_beams": 4, "num_return_sequences": 4}
    scored = {"length_penalty": 0, "return_dict_in_generate": True, "output_scores": True}
    processor = PragmaticLogitsProcessor(3, alpha=2, **beams)
    rows, scores = generate(model, prompts, processor, **beams, **scored)
    assert rows == rows[:4] * 3
    assert max(map(len, rows)) > 3
    for row, score in zip(rows[:4], scores, strict=False):
        caption = row[: row.index(END) + 1] if END in row else row
        assert score == pytest.approx(math.log(s1_by_hand(model, prompts, caption, 2)), abs=1e-3)


def test_samples_follow_s1_and_the_rows_stay_together(model):
    torch.manual_seed(0)
    prompts, sampling = [[3], [4]], {"do_sample": True, "num_return_sequences": 1_000}
    processor = PragmaticLogitsProcessor(2, alpha=2, **sampling)
    rows = generate(model, prompts, processor, max_new_tokens=2, **sampling)
    assert rows[:1_000] == rows[1_000:]
    for caption in ([first, second] for first in (3, 4, 5) for second in (3, 4, 5)):
        share = rows[:1_000].count(caption) / 1_000
        assert share == pytest.approx(s1_by_hand(model, prompts, caption, 2), abs=0.04)
    cold = PragmaticLogitsProcessor(2, do_sample=True, temperature=0.001)
    assert generate(model, prompts, cold) == generate(model, prompts, PragmaticLogitsProcessor(2))


@pytest.mark.parametrize("sampling", [{}, {"do_sample": True, "temperature": 0.001}])
def test_groups_that_end_at_different_times_share_a_batch(model, sampling):
    """The padding that follows a finished caption is a token that no image can say."""
    groups = [[[3], [4, 5]], [[5, 5, 4]], [[4], [3], [5, 3]], [[5], [3, 3]]]
    settings = {"suppress_tokens": [PAD]}
    alone = [
        row
        for group in groups
        for row in generate(model, group, PragmaticLogitsProcessor(len(group), alpha=3), **settings)
    ]
    assert max(map(len, alone)) > min(map(len, alone)) + 2
    processor = PragmaticLogitsProcessor([2, 1, 3, 2], alpha=3, **sampling)
    batch = [prompt for group in groups for prompt in group]
    assert generate(model, batch, processor, **settings) == alone


def test_a_second_call_starts_from_the_prior(model):
    used = PragmaticLogitsProcessor(2, alpha=5)
    # The second call's prompts are as long as the first call's next step would have been.
    for prompts, length in [([[3], [4]], 2), ([[4, 4, 4], [5, 3, 3]], 8), ([[5], [4]], 8)]:
        new = PragmaticLogitsProcessor(2, alpha=5)
        expected = generate(model, prompts, new, max_new_tokens=length)
        assert generate(model, prompts, used, max_new_tokens=length) == expected


@pytest.mark.parametrize(
    ("size", "ours", "theirs", "cause"),
    [
        (2, {}, {}, "4 rows, not 1 for each of 2 images"),
        (4, {}, {"num_beams": 2}, "the same num_beams"),
        (4, {}, {"do_sample": True}, "give generate do_sample=False"),
        (4, {"do_sample": True, "num_beams": 2}, {}, "either do_sample or num_beams"),
        (4, {"prior": [1, 2]}, {}, "2 weights for 4 images"),
        (4, {"belief": "kept"}, {}, "belief must be one of"),
        ([4, 0], {}, {}, "group_size must be a whole number"),
    ],
)
def test_what_would_give_a_wrong_caption_is_refused(model, size, ours, theirs, cause):
    torch.manual_seed(0)
    with pytest.raises(InputError, match=cause):
        generate(model, [[3], [4], [5], [3, 4]], PragmaticLogitsProcessor(size, **ours), **theirs)


def test_importing_the_package_loads_neither_torch_nor_transformers():
    program = "import sys, rsa_caption; assert not {'torch', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
