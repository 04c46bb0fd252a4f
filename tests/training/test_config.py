from pathlib import Path

import pytest

from rsa_caption import InputError
from rsa_caption.training.config import find_config, load_config
from rsa_caption.training.corpus import gather_examples

DATA = "[[data]]\npath = 'set'\n"


def test_paths_start_from_the_configs_folder_or_from_the_given_one(tmp_path):
    (tmp_path / "c.toml").write_text(f"data_root = 'all'\noutput = 'run'\n{DATA}")
    config = load_config(tmp_path / "c.toml")
    assert (config.data[0].path, config.output) == (tmp_path / "all/set", tmp_path / "run")
    assert load_config(tmp_path / "c.toml", tmp_path / "x").data[0].path == tmp_path / "x/set"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "data: field required"),
        ("epochs = ", "not valid TOML"),
        ('output = "C:\\Users\\me"', "single quotes"),
        ("version = 2", "newer format"),
        (f"{DATA}[training]\nepoch = 3", "training.epoch: no such setting"),
        (f"{DATA}[training]\nepochs = 0", "training.epochs: input should be greater than 0"),
        (f"{DATA}[training]\nlearning_rate = nan", "training.learning_rate"),
        (f"{DATA}[model]\nlevel = 'byte'", "model.level"),
        (f"{DATA}[model]\ninit = 'char'\nhidden = 64", "model.hidden comes from"),
        (f"{DATA}[decoding]\nalpha = -1", "alpha must be"),
        (f"{DATA}[decoding]\nbeams = 2", "decoding.beams: no such setting"),
        (f"{DATA}[objective]\nname = 'distil'", "set model.init"),
        (f"{DATA}[objective]\nsamples = 3", "objective.samples has no use"),
        (f"{DATA}[objective.decoding]\nbeams = 2", "objective.decoding.beams: no such"),
        (f"{DATA}[training]\nbest_by = 'reward'", "needs an objective.listener"),
    ],
)
def test_a_bad_setting_is_named(text, message, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "c.toml")


def test_a_config_of_the_package_is_found_by_name_unless_the_user_has_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("adapt", "configs/adapt.toml"):
        assert load_config(find_config(Path(name))).model.init == "word"
    for name in ("adapt.toml", "mine/adapt.toml", "nothing"):
        assert find_config(Path(name)) == Path(name)
    Path("adapt").touch()
    assert find_config(Path("adapt")) == Path("adapt")


def test_captions_may_lie_beside_the_config_and_count_several_times(tmp_path, world):
    (tmp_path / "mine.csv").write_text("image,caption\nred_ball_0.png,x\nred_flag_0.png,y\n")
    text = "[[data]]\npath = 'mine.csv'\nbeside_config = true\nimages = '.'\nrepeat = 3"
    (tmp_path / "c.toml").write_text(text)
    examples = gather_examples(load_config(tmp_path / "c.toml", world).data, dev_share=0.5)
    assert sorted(each.caption for each in examples) == list("xxxyyy")
    assert {each.image.parent for each in examples} == {world}


def test_a_quick_run_takes_the_first_few_photos_of_each_split(tmp_path, world):
    text = "[[data]]\npath = 'captions.csv'\ntrain_photos = 5\ndev_photos = 2"
    (tmp_path / "c.toml").write_text(text)
    examples = gather_examples(load_config(tmp_path / "c.toml", world).data, dev_share=0.5)
    assert {each.image.stem: each.split for each in examples} == {
        **{f"red_ball_{shift}": "train" for shift in (0, 1, 2, 4, 5)},
        **{f"red_{shape}_3": "dev" for shape in ("ball", "flag")},
    }
