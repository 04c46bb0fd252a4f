"""Pretrained speakers, held to transformers' own generation and forward pass."""

from dataclasses import replace

import pytest
import torch

import rsa_caption
from rsa_caption import InputError, Options, decode
from rsa_caption.decoding.likelihood import log_likelihoods, symbol_likelihoods
from rsa_caption.devices import has_onednn
from rsa_caption.digests import weights_digest
from rsa_caption.images.pictures import load_picture
from rsa_caption.options import METHOD_NAMES
from rsa_caption.speakers.pretrained import speaker as speakers
from rsa_caption.speakers.pretrained.chat import Chat
from rsa_caption.speakers.pretrained.loading import load_adapter
from tests.helpers import Wrapped, assert_same
from tests.plain_search import plain_search
from tests.tiny_models import SPECIAL
from tests.toys import PHOTOS, drawing

CPU = torch.device("cpu")
PICTURES = [drawing(colour, shape) for colour in ("red", "blue") for shape in ("ball", "flag")]
SHORT = Options(alpha=3, beam=3, n_best=2, max_length=6, cutoff=0.05, final_alpha=1)
KINDS = ["idefics3", "llava", "qwen", "blip", "vit-gpt2"]  # test_families.py has all the families


def load(folder):
    return rsa_caption.load(folder, device="cpu", exact=True).speaker


class Fed(Wrapped):
    def start(self, features):
        self.symbols = []
        return self.speaker.start(features)

    def step(self, state, symbols):
        self.symbols += symbols.tolist()
        return self.speaker.step(state, symbols)


def assert_greedy_is_generate(name, pictures, length, **settings):
    speaker = Fed(load(name))
    adapter = load_adapter(name, CPU, exact=True)
    for picture in map(speaker.encoder.shrink, pictures):
        greedy = Options(method="literal", beam=1, max_length=length)
        decode(speaker, speaker.encode([picture]), options=greedy)
        generated = adapter.model.generate(
            **adapter.inputs(picture),
            max_new_tokens=length,
            return_dict_in_generate=True,
            output_scores=True,
            **settings,
        )
        expected = generated.sequences[0, -len(generated.scores) :].tolist()
        assert speaker.symbols[1:] == [n for n in expected if n not in adapter.stops]


@pytest.mark.parametrize("kind", KINDS)
def test_greedy_equals_generate(kind, tiny, monkeypatch):
    """Random weights write broken bytes and control tokens, so both sides are kept to text."""
    vocabulary = load(tiny(kind)).vocabulary
    text = [s.isascii() and s.isprintable() and s.strip() for s in vocabulary.symbols]
    banned = [n for n, is_text in enumerate(text) if n < len(SPECIAL) or not is_text]
    table = vocabulary.transitions(True).index_fill(1, torch.tensor(banned), -1)
    monkeypatch.setattr(type(vocabulary), "transitions", lambda self, known_words: table)
    assert_greedy_is_generate(tiny(kind), PICTURES, 12, suppress_tokens=banned)


@pytest.mark.parametrize("kind", KINDS)
def test_cached_equals_uncached(kind, tiny):
    speaker = load(tiny(kind))
    adapter = load_adapter(tiny(kind), CPU, exact=True)
    captions = ["a red ball, a blue flag", "日本"]
    found = log_likelihoods(speaker, speaker.encode(PICTURES), [range(4)] * 2, captions)
    for caption, scores in zip(captions, found, strict=True):
        said = torch.tensor([[*speaker.vocabulary.encode(caption), speaker.vocabulary.end]])
        for picture, score in zip(PICTURES, scores, strict=True):
            inputs = adapter.inputs(speaker.encoder.shrink(picture))
            prompt = inputs.pop("input_ids", torch.tensor([[adapter.start]]))
            for name in {"attention_mask", "mm_token_type_ids"} & inputs.keys():
                inputs[name] = torch.cat([inputs[name], inputs[name][:, -1:].expand_as(said)], 1)
            key = "decoder_input_ids" if kind == "vit-gpt2" else "input_ids"
            logits = adapter.model(**inputs, **{key: torch.cat([prompt, said], 1)}).logits
            expected = logits[0, -said.size(1) - 1 : -1].log_softmax(-1).gather(1, said.T).sum()
            assert score.item() == pytest.approx(expected.item(), abs=2e-3)


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("llava", "one-prompt"),
        ("qwen", "one-prompt"),
        *(("idefics3", method) for method in METHOD_NAMES),
    ],
)
def test_batched_equals_single(kind, method, tiny):
    speaker, options = load(tiny(kind)), replace(SHORT, method=method)
    features, trials = speaker.encode(PICTURES), [[0, 1, 2, 3], [1], [2, 0], [3, 2, 1]]
    alone = [decode(speaker, features, [trial], options)[0] for trial in trials]
    assert_same(decode(speaker, features, trials, options), alone)


@pytest.mark.parametrize("kind", ["idefics3", "blip"])
def test_the_cache_and_belief_follow_the_beams(kind, tiny, monkeypatch):
    speaker = load(tiny(kind))
    monkeypatch.setattr("tests.plain_search._allowed", lambda *_: range(4, 40))
    table = torch.full((2, len(speaker.vocabulary)), -1).index_fill(1, torch.arange(4, 40), 1)
    monkeypatch.setattr(speaker.vocabulary, "transitions", lambda known_words: table)
    features = speaker.encode(PICTURES[:3])
    options = Options(alpha=3, beam=4, n_best=4, max_length=4, length_penalty=0)
    expected = max(score for _, score in plain_search(speaker, features, options))
    assert decode(speaker, features, [[0, 1, 2]], options)[0][0].score == pytest.approx(
        expected, abs=1e-3
    )


def test_each_image_is_encoded_and_prefilled_once(tiny, monkeypatch):
    captioner, calls = rsa_caption.load(tiny("idefics3"), device="cpu"), []
    for name in ("encode", "prefill"):
        real = getattr(Chat, name)
        monkeypatch.setattr(
            Chat, name, lambda *a, real=real: calls.append(real.__name__) or real(*a)
        )
    captioner.caption(PICTURES, max_length=5)
    assert sorted(calls) == ["encode"] * 4 + ["prefill"] * 4


def test_little_memory_gives_the_same_captions(tiny, monkeypatch):
    speaker = load(tiny("llava"))
    features = speaker.encode(PICTURES)
    monkeypatch.setattr(speakers, "CPU_MEMORY", 1_000)
    small = load(tiny("llava"))
    assert_same(decode(small, features, options=SHORT), decode(speaker, features, options=SHORT))
    job = features, [range(4), [2, 1]], ["a ball", "a flag"]
    torch.testing.assert_close(log_likelihoods(small, *job), log_likelihoods(speaker, *job))
    with pytest.raises(InputError, match="use a smaller beam"):
        decode(small, features, options=replace(SHORT, beam=30))


@pytest.mark.parametrize("kind", ["idefics3", "blip"])
def test_a_recalled_caption_has_the_scores_of_a_fresh_pass(kind, tiny):
    speaker = load(tiny(kind))
    features = speaker.encode(PICTURES[:2])
    symbols = speaker.vocabulary.encode("a red ball")
    assert speaker.recall(features[0], symbols) is None
    ((stepped,),) = symbol_likelihoods(speaker, features, [[0]], ["a red ball"], with_end=False)
    torch.testing.assert_close(speaker.recall(features[0], symbols), stepped)
    torch.testing.assert_close(speaker.recall(features[0], symbols[:2]), stepped[:2])
    assert speaker.recall(features[1], symbols) is None
    assert speaker.recall(features[0], symbols[1:]) is None
    if kind == "idefics3":
        assert speaker.asked("Name it.").recall(features[0], symbols) is None


@pytest.fixture(scope="module")
def smolvlm():
    """The real model, whole and in float32."""
    try:
        return load_adapter("smolvlm", CPU, exact=True)
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("needs the model from the hub")


def test_smolvlm_itself_equals_generate(smolvlm):
    assert_greedy_is_generate("smolvlm", [load_picture(PHOTOS / "cat.jpg")], 30)


def test_smolvlm_in_integers_is_close_to_float32_and_ignores_its_batch(smolvlm):
    if not has_onednn(torch.device("cpu"), torch.float32):
        pytest.skip("this processor has no 8-bit products")
    speaker = rsa_caption.load("smolvlm", device="cpu", int8=True).speaker
    assert "int8" in speaker.precision
    assert speaker.digest == weights_digest(smolvlm.model, torch.bfloat16)

    picture = smolvlm.shrink(load_picture(PHOTOS / "cat.jpg"))
    inputs = smolvlm.inputs(picture)
    features = speaker.encode([picture])
    said = speaker.vocabulary.encode("a cat")
    for name, more in ("input_ids", said), ("attention_mask", [1] * len(said)):
        inputs[name] = torch.cat([inputs[name], torch.tensor([more])], dim=1)
    with torch.no_grad():
        expected = smolvlm.model(**inputs).logits[0, -len(said) - 1 : -1].softmax(-1)

    def steps(rows):
        state = speaker.start(features.expand(rows, -1, -1))
        for symbol in [speaker.vocabulary.start, *said[:-1]]:
            scores, state = speaker.step(state, symbol + torch.arange(rows))
            yield scores[torch.arange(rows)][0]

    alone = torch.stack(list(steps(1)))
    assert ((alone.exp() - expected).abs().sum(dim=-1) / 2).max() < 0.15
    assert torch.equal(torch.stack(list(steps(7))), alone)


@pytest.mark.parametrize(("exact", "expected"), [(True, "ieee"), (False, "tf32")])
def test_exact_turns_tf32_off_while_encoding(tiny, exact, expected):
    speaker = rsa_caption.load(tiny("idefics3"), device="cpu", exact=exact).speaker
    convolutions, used = torch.backends.cudnn.conv, set()
    for module in speaker.adapter.model.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.register_forward_hook(lambda *_: used.add(convolutions.fp32_precision))
    speaker.encode(PICTURES[:1])
    assert used == {expected}
    assert torch.backends.cudnn.allow_tf32
