import pytest

from rsa_caption import InputError
from rsa_caption.training.config import load_config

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
    ],
)
def test_a_bad_setting_is_named(text, message, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "c.toml")
