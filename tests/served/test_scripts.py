"""The scripts behind the figures of served models, on stand-ins."""

from importlib import import_module
from pathlib import Path

from scripts import benchmark_served
from tests.served.stand_ins import COLOURS
from tests.toys import ByColourWord, drawing


def test_benchmark_served(capsys):
    benchmark_served.main(count=4, delay=0, concurrency=2)
    assert "the same output: True" in capsys.readouterr().out


def test_measure_served(serve, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(benchmark_served.__file__).parent)
    evaluation = import_module("rsa_caption.evaluation.evaluate")
    monkeypatch.setattr(evaluation, "load_listener", lambda *args: ByColourWord())
    (tmp_path / "shop").mkdir()
    rows = ["image,type,colour,split"]
    for colour in COLOURS[:6]:
        drawing(colour, "ball").save(tmp_path / f"shop/{colour}.png")
        rows.append(f"{colour}.png,ball,{colour},dev")
    (tmp_path / "shop/products.csv").write_text("\n".join(rows))

    settings = {"split": "dev", "cache_dir": tmp_path / "cache", "device": "cpu"}
    import_module("measure_served").main(tmp_path, serve().url, "big", tmp_path / "out", **settings)
    printed = capsys.readouterr().out
    assert "2.33 requests a photo" in printed
    assert "literal: 5.0 errors of siglip in 6" in printed
    assert "rsa: 0.0 errors of siglip in 6" in printed
