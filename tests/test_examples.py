"""The scripts of examples/ run as they are, with tiny models in place of those that they name."""

import runpy
from pathlib import Path

import rsa_caption
from rsa_caption import Options, decode
from tests.helpers import assert_same
from tests.tiny_models import save_tiny_model
from tests.toys import random_features, random_speaker

EXAMPLES = Path(__file__).parents[1] / "examples"


def printed_by(name, capsys):
    capsys.readouterr()
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_the_bus(capsys):
    assert printed_by("bus.py", capsys) == [
        "bus      S0 0.50   L0 0.33   S1 0.25",
        "red bus  S0 0.50   L0 1.00   S1 0.75",
    ]


def test_own_method(trained, encoder_folder, monkeypatch, capsys):
    captioner = rsa_caption.load(trained["word"], encoder=encoder_folder, device="cpu")
    monkeypatch.setattr(rsa_caption, "load", {"word": captioner}.get, raising=False)
    lines = printed_by("own_method.py", capsys)
    assert [line.split()[1:4] for line in lines] == [
        [decay, f"shirt-{n}.jpg", "a"] for decay in ("1.0", "0.5") for n in (1, 2)
    ]


def test_the_fading_method_is_rsa_until_it_fades_and_its_penalty_stops_repeats():
    def found(**options):
        options = Options(alpha=5, n_best=3, max_length=4, **options)
        return decode(random_speaker("word"), random_features(3), options=options)

    fading = f"{EXAMPLES / 'own_method.py'}:fading"
    plain = found()
    assert_same(found(method=fading, parameters={"decay": 1, "penalty": 0}), plain)
    assert found(method=fading, parameters={"decay": 0.1, "penalty": 0}) != plain

    def has_a_repeat(beams):
        captions = [each.text.split() for beam in beams for each in beam]
        return any(len(set(words)) < len(words) for words in captions)

    assert has_a_repeat(plain)
    assert not has_a_repeat(found(method=fading, parameters={"decay": 1, "penalty": 100}))


def test_own_generate(tmp_path, monkeypatch, capsys):
    """transformers takes a folder that has a model's name in place of the model on the hub."""
    save_tiny_model("idefics3", tmp_path / "HuggingFaceTB/SmolVLM-256M-Instruct")
    monkeypatch.chdir(tmp_path)
    plain, pragmatic = "\n".join(printed_by("own_generate.py", capsys)).split("alpha 5  ")
    assert plain.startswith("alpha 0  ")
    assert pragmatic.strip() not in ("", plain.removeprefix("alpha 0  ").strip())
