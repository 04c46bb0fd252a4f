"""Models that are run by whole captions, and the check at loading that sends a model there."""

import shutil
from functools import cache

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from rsa_caption import InputError
from rsa_caption.speakers.pretrained.chat import Chat
from rsa_caption.speakers.pretrained.loading import load_speaker
from rsa_caption.speakers.pretrained.output_layer import OutputLayer
from rsa_caption.speakers.pretrained.speaker import PretrainedSpeaker
from rsa_caption.speakers.whole import Question, Rejected, WholeSpeaker
from tests.tiny_models import BY_WHOLE_CAPTIONS, END
from tests.toys import drawing

CPU = torch.device("cpu")
PICTURE = drawing("red", "ball").resize((90, 40))
TEXTS = {
    "qwen3.5": "User:<s><|image_pad|> a flag</s>Assistant:",
    "paligemma2-large": "<image>caption en",
}


def load(folder, float16=False):
    return load_speaker(folder, CPU, not float16, None, float16)


@pytest.fixture(scope="module")
def speaker_of(tiny):
    return cache(lambda kind: load(tiny(kind)))


def ask(speaker, pictures=(PICTURE,), **settings):
    prompt = "a flag" if speaker.settings else None
    return speaker.answer(Question(pictures=pictures, prompt=prompt, max_tokens=6, **settings))


@pytest.mark.parametrize("kind", BY_WHOLE_CAPTIONS)
def test_the_greedy_reply_is_what_generate_writes(kind, tiny, speaker_of):
    model = hf.AutoModelForImageTextToText.from_pretrained(tiny(kind))
    processor = hf.AutoProcessor.from_pretrained(tiny(kind))
    inputs = processor(images=[PICTURE], text=TEXTS.get(kind), return_tensors="pt")
    inputs.pop("labels", None)
    expected = processor.decode(model.generate(**inputs, max_new_tokens=6)[0, -6:], True)
    speaker = speaker_of(kind)
    assert isinstance(speaker, WholeSpeaker)
    (reply,) = ask(speaker)
    assert expected
    assert (reply.text, reply.truncated) == (expected, True)


def test_a_seed_decides_the_samples_and_leaves_the_programs_own_generator_alone(speaker_of):
    speaker = speaker_of("qwen3.5")
    before = torch.get_rng_state()
    answer = ask(speaker, count=3, seed=1)
    assert torch.equal(torch.get_rng_state(), before)
    assert len({reply.text for reply in answer}) == 3
    assert ask(speaker, count=3, seed=1) == answer
    assert ask(speaker, count=3, seed=2) != answer


def test_a_reply_that_ends_is_not_truncated(tiny, tmp_path):
    folder = shutil.copytree(tiny("git"), tmp_path / "ends")
    hf.GenerationConfig.from_pretrained(folder, forced_eos_token_id=END).save_pretrained(folder)
    (reply,) = ask(load(folder))
    assert not reply.truncated
    assert "</s>" not in reply.text


def test_only_a_chat_model_is_shown_a_rival(speaker_of):
    pictures = [PICTURE, drawing("blue", "flag")]
    chat = speaker_of("qwen3.5")
    chat.spent.clear()
    ask(chat)
    of_one = chat.spent["prompt_tokens"]
    ask(chat, pictures)
    assert chat.spent["prompt_tokens"] > 2 * of_one
    with pytest.raises(Rejected):
        ask(speaker_of("git"), pictures)


@pytest.mark.parametrize("kind", ["llava", "qwen2.5"])
def test_a_model_that_steps_differently_is_run_by_whole_captions(tiny, monkeypatch, caplog, kind):
    real = Chat.feed
    monkeypatch.setattr(Chat, "feed", lambda *arguments: -real(*arguments))
    assert ask(load(tiny(kind)))[0].text
    assert "differ from those of generate" in caplog.text


def test_the_check_sees_errors_in_unlikely_tokens(tiny, monkeypatch):
    def log_s0(self, hidden, real=OutputLayer.log_s0):
        scores = real(self, hidden)
        return scores.where(scores > scores.quantile(0.2), scores - 1)

    monkeypatch.setattr(OutputLayer, "log_s0", log_s0)
    assert isinstance(load(tiny("llava")), WholeSpeaker)


def test_smolvlm_is_checked_with_another_release_of_transformers(tiny, monkeypatch):
    real = Chat.prefill
    monkeypatch.setattr(Chat, "prefill", lambda self, images: real(self, -images))
    monkeypatch.setattr("rsa_caption.speakers.pretrained.loading.TRUSTED_RELEASE", "4.")
    assert isinstance(load(tiny("idefics3")), WholeSpeaker)


def test_float16_runs_by_tokens_unless_it_overflows(tiny, tmp_path):
    speaker = load(tiny("llava"), float16=True)
    assert isinstance(speaker, PretrainedSpeaker)
    assert speaker.encode([PICTURE]).dtype == torch.float16
    folder = shutil.copytree(tiny("llava"), tmp_path / "loud")
    weights = load_file(tiny("llava") / "model.safetensors")
    save_file({name: 1_000 * each for name, each in weights.items()}, folder / "model.safetensors")
    with pytest.raises(InputError, match="overflows in float16"):
        load(folder, float16=True)


@pytest.mark.parametrize(
    ("failure", "message"),
    [(KeyError("anything"), "cannot caption a picture"), (torch.OutOfMemoryError(), "memory")],
)
def test_a_model_that_cannot_generate_ends_in_one_line(tiny, monkeypatch, failure, message):
    def fail(*args, **kwargs):
        raise failure

    monkeypatch.setattr(hf.LlavaForConditionalGeneration, "generate", fail)
    with pytest.raises(InputError, match=message):
        load(tiny("llava"))
