"""Training for discrimination. In the toy world three captions in four leave out the colour."""

import itertools
import json
import math
from pathlib import Path

import pytest
import torch

import rsa_caption
from rsa_caption.speakers.checkpoint import load_checkpoint
from rsa_caption.training import objective
from rsa_caption.training.config import ObjectiveConfig
from rsa_caption.training.corpus import Split
from rsa_caption.training.rewards import Rewards
from rsa_caption.training.self_critical import SelfCritical
from tests.helpers import LEVELS
from tests.toys import drawing, random_checkpoint, random_features, random_speaker

THINGS = list(itertools.product(["red", "blue"], ["ball", "flag"]))


@pytest.fixture
def improve(cli, trained, world, encoder_folder):
    def run(objective, level="word", training="epochs = 12\npatience = 12", output="run"):
        Path("c.toml").write_text(
            f"[[data]]\npath = '{world}/captions.csv'\n[encoder]\nfolder = '{encoder_folder}'\n"
            f"[model]\ninit = '{trained[level]}'\n[objective]\nlook_alikes = 27\n{objective}\n"
            f"[training]\nbatch_size = 7\nlearning_rate = 0.005\n{training}\n"
        )
        return cli("train", "c.toml", "--output", output, "--cache-dir", "cache", "--device", "cpu")

    return run


@pytest.fixture
def literal(encoder_folder):
    def captions(model):
        captioner = rsa_caption.load(model, encoder=encoder_folder, device="cpu")
        features = captioner.encode([drawing(*thing, shift=3) for thing in THINGS])
        options = rsa_caption.Options(method="literal", beam=1)
        return [
            best.text for (best,) in rsa_caption.decode(captioner.speaker, features, None, options)
        ]

    return captions


def history():
    return [json.loads(line) for line in Path("run/log.jsonl").read_text().splitlines()]


@LEVELS
def test_a_distilled_speaker_names_the_colour_with_no_listener(level, improve, literal, trained):
    assert literal(trained[level]) == [f"a {shape}" for _, shape in THINGS]
    assert improve("name = 'distil'\ndecoding = {final_alpha = 8}", level).status == 0
    assert literal("run") == [f"a {colour} {shape}" for colour, shape in THINGS]


def test_self_critical_training_names_the_colour_only_if_retrieval_pays(improve, literal):
    by_retrieval = "epochs = 12\npatience = 12\nbest_by = 'retrieval'"
    improve("name = 'self-critical'\nretrieval = 500", training=by_retrieval)
    named = [{"red", "blue"} & set(caption.split()) for caption in literal("run")]
    assert named == [{colour} for colour, _ in THINGS]
    improve("name = 'self-critical'\nretrieval = 0", output="plain")
    assert literal("plain") == [f"a {shape}" for _, shape in THINGS]


def test_the_gradient_is_that_of_the_expected_reward():
    """Against a sum over every caption. The reward is 1 for one caption, and else 0."""
    model = random_checkpoint("word", words=["a", "b"])
    model = type(model)(**vars(model) | {"options": rsa_caption.Options(max_length=3)})
    decoder, vocabulary, features = model.decoder, model.vocabulary, random_features(1)
    sayable = [vocabulary.end, *vocabulary.encode("a b")]

    symbols = torch.tensor([[vocabulary.start, *vocabulary.encode("a")]])
    s0 = decoder(decoder.summarise(features), symbols)[0, :, sayable].softmax(dim=-1)
    (expected,) = torch.autograd.grad(-s0[0, 1] * s0[1, 0], decoder.bias)

    class OneCaption:
        def total(self, images, captions):
            return torch.tensor([float(caption == "a") for caption in captions])

    count = 5_000
    critic = SelfCritical(model, OneCaption(), ObjectiveConfig())
    loss = critic.loss(features.expand(count, -1), [0] * count)
    (found,) = torch.autograd.grad(loss / count, decoder.bias)
    assert expected.abs().max() > 0.02
    torch.testing.assert_close(found, expected, atol=0.003, rtol=0)


def test_the_retrieval_reward_is_the_listeners_belief_among_the_nearest():
    listener, features = random_speaker("word"), random_features(2)
    features = torch.cat([features[:1], -features[:1], features[:1] + 0.3 * features[1:]])
    split = Split(["a"] * 3, torch.arange(3), features, [Path()] * 3, [None] * 3)
    rewards = Rewards(split, [0], ObjectiveConfig(look_alikes=1), listener)

    decoder, vocabulary = listener.decoder, listener.vocabulary
    (word,) = vocabulary.encode("ab")
    symbols = torch.tensor([[vocabulary.start, word]] * 3)
    s0 = decoder(decoder.summarise(features), symbols).softmax(dim=-1)
    own, _, nearest = ((s0[:, 0, word] * s0[:, 1, vocabulary.end]) ** 0.4).tolist()
    assert math.isclose(rewards.retrieval([0], ["ab"]).item(), own / (own + nearest), abs_tol=1e-5)


@pytest.mark.parametrize(("best_by", "best"), [("cider", 0), ("retrieval", 2), ("reward", 1)])
def test_the_named_dev_score_chooses_the_epoch(best_by, best, improve, monkeypatch):
    scores, biases = iter([(3, 0, 3), (2, 2, 4), (0, 3, 3)]), []

    def scripted(self, dev):
        biases.append(self._model.decoder.bias.detach().half().float())
        return dict(zip(["dev_cider", "dev_retrieval", "dev_reward"], next(scores), strict=True))

    monkeypatch.setattr(objective.Objective, "dev_scores", scripted)
    improve("", training=f"epochs = 3\nbest_by = '{best_by}'")
    assert [torch.equal(load_checkpoint("run").decoder.bias, b) for b in biases].index(True) == best


@pytest.mark.parametrize("name", ["distil", "self-critical"])
def test_a_stopped_run_resumes_exactly(name, improve, monkeypatch):
    settings = f"name = '{name}'\nphotos = 20"
    training = "epochs = 2\nsave_every = 2"
    improve(settings, training=training, output="whole")
    with monkeypatch.context() as patch:
        patch.setattr(objective.Objective, "dev_scores", lambda *_: signal_stop())
        assert improve(settings, training=training).status == 130
    monkeypatch.setattr(objective, "decode_trials", None)  # the journal has them
    assert "resuming at step 2 of 6" in improve(settings, training=training).err
    for file in ("model.safetensors", "log.jsonl"):
        assert Path("run", file).read_bytes() == Path("whole", file).read_bytes()
    last = history()[-1]
    assert last["dev_reward"] == pytest.approx(last["dev_cider"] + last["dev_retrieval"])
    assert "different objective" in improve("", training=training).err


def signal_stop():
    raise KeyboardInterrupt
