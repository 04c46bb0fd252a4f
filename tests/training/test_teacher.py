from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import rsa_caption
from rsa_caption import CharVocabulary
from rsa_caption.training import teacher
from tests.toys import WORDS, drawing, random_checkpoint, random_features

STUDENT = CharVocabulary(" ", WORDS)


def targets(captions, model):
    ids = [torch.tensor([*STUDENT.encode(caption), STUDENT.end]) for caption in captions]
    said = pad_sequence(ids, batch_first=True)
    found = teacher.Teacher(model, STUDENT, torch.device("cpu"))
    return found.targets(random_features(len(captions)), captions, said), said


def test_a_captions_characters_are_as_likely_as_its_words(monkeypatch):
    monkeypatch.setattr(teacher, "TRUST", 1)
    model, captions = random_checkpoint("word"), ["ab a cab", "bc", "a a ab bc"]
    found, said = targets(captions, model)
    words, decoder = model.vocabulary, model.decoder
    for row, caption in enumerate(captions):
        ids = words.encode(caption)
        summary = decoder.summarise(random_features(3)[row : row + 1])
        s0 = decoder(summary, torch.tensor([[words.start, *ids]]))[0].softmax(dim=-1).detach()
        expected = s0[-1, words.end]
        for place, word in enumerate(ids):
            goes_on = 1 - s0[place, words.end] if place else 1
            expected *= goes_on * s0[place, word] / s0[place, words.encode(" ".join(WORDS))].sum()
        spelt = found[row].gather(1, said[row, :, None])[: len(caption) + 1]
        assert spelt.prod().item() == pytest.approx(expected.item(), rel=1e-4)
    assert torch.allclose(found.sum(dim=-1), (said != STUDENT.pad).float())


def test_a_word_that_the_teacher_lacks_is_learnt_as_written():
    found, said = targets(["a cc"], random_checkpoint("word"))
    assert found.gather(2, said[..., None])[0, 2:, 0].tolist() == [1, 1, 1]


def test_a_student_learns_the_colours(cli, write_config, trained, encoder_folder):
    config = write_config(Path("c.toml"), "char")
    config.write_text(config.read_text().replace("[model]", "[model]\nteacher = 'TEACHER'"))
    text = config.read_text()
    config.write_text(text.replace("TEACHER", str(trained["char"])))
    assert "must be a word model" in cli("train", config, "--cache-dir", "cache").err
    config.write_text(text.replace("TEACHER", str(trained["word"])))
    assert cli("train", config, "--cache-dir", "cache").status == 0
    student = rsa_caption.load("runs/c", encoder=encoder_folder)
    captions = student.caption([drawing("red", "ball"), drawing("blue", "ball")], alpha=4)
    assert [caption.text for caption in captions] == ["a red ball", "a blue ball"]


class PretendMPS(TorchFunctionMode):
    """Computes on the CPU, but tracks which tensors would be on MPS, and refuses float64 there."""

    def __init__(self):
        super().__init__()
        self.on_mps = {}  # by id; holding the tensors keeps their ids from being used again

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = tree_leaves((args, kwargs))
        devices = [each.type for each in given if isinstance(each, torch.device)]
        is_mps = "mps" in devices if devices else any(id(each) in self.on_mps for each in given)
        args = [self.real(each) for each in args]
        result = function(*args, **{name: self.real(each) for name, each in kwargs.items()})
        if isinstance(result, torch.Tensor) and devices:
            result = result.clone()
        for each in tree_leaves(result):
            if is_mps and isinstance(each, torch.Tensor):
                assert each.dtype != torch.float64, f"{function} gives float64 on MPS"
                self.on_mps[id(each)] = each
        return result

    @staticmethod
    def real(argument):
        return torch.device("cpu") if isinstance(argument, torch.device) else argument


def test_nothing_is_float64_on_mps():
    model, captions, mps = random_checkpoint("word"), ["ab a cab", "bc"], torch.device("mps")
    expected, said = targets(captions, model)
    with PretendMPS():
        features = random_features(2).to(mps)
        found = teacher.Teacher(model, STUDENT, mps).targets(features, captions, said)
        with pytest.raises(AssertionError, match="float64 on MPS"):
            features.double()
    assert torch.equal(found, expected)
