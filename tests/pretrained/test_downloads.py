"""Loading by hub id, from a stand-in hub. No test here may reach any other address."""

import json
import shutil
import socket
import threading
from pathlib import Path

import pytest
import torch
import transformers as hf
from huggingface_hub import constants, hf_hub_download, snapshot_download

from rsa_caption import InputError
from rsa_caption.listeners.loading import load_listener
from rsa_caption.speakers import downloads
from rsa_caption.speakers.pretrained import parts
from rsa_caption.speakers.pretrained.loading import load_speaker
from tests.stand_in_hub import REPOSITORY, StandInHub

CPU = torch.device("cpu")
WEIGHTS = "model.safetensors"
UNWANTED = {"pytorch_model.bin": b"a pickle", "own.py": b"code", "onnx/config.json": b"{}"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = StandInHub()
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    others = []
    look_up = socket.getaddrinfo

    def only_the_hub(host, port, *args, **kwargs):
        if (host, port) != server.server_address:
            others.append(host)
            raise OSError("not the stand-in hub")
        return look_up(host, port, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_hub)
    yield server
    server.is_down = True
    server.answers.set()
    server.shutdown()
    server.server_close()
    assert others == []
    assert not [request for request in server.requests if request.startswith("POST")]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def load(name=REPOSITORY):
    return load_speaker(name, CPU, True, None)


def identity(speaker):
    """All that the model's files decide."""
    vocabulary = speaker.vocabulary
    return speaker.digest, speaker.encoder.signature, vocabulary.symbols, vocabulary.stops


def fetch_as_earlier_releases_did(names):
    """transformers asked for files one at a time, and so left no list of them in the cache."""
    for name in names:
        hf_hub_download(REPOSITORY, name)


@pytest.mark.parametrize("kind", ["blip", "idefics3"])
def test_a_first_load_fetches_each_file_once_and_a_second_asks_for_nothing(hub, tiny, kind):
    files = files_of(tiny(kind))
    hub.publish(files | UNWANTED)
    expected = identity(load(tiny(kind)))
    assert identity(load()) == expected
    assert sorted(hub.downloaded()) == sorted(files)
    assert hub.downloaded()[-1] == WEIGHTS
    hub.requests.clear()
    assert identity(load()) == expected
    assert hub.requests == []


@pytest.mark.parametrize("name", ["chat_template.jinja", "generation_config.json", WEIGHTS])
def test_an_interrupted_download_is_an_error_until_it_is_completed(hub, tiny, monkeypatch, name):
    hub.publish(files_of(tiny("idefics3")))
    hub.breaks_in = name
    with pytest.raises(InputError, match=r"cannot download .* run this again"):
        load()
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(InputError, match="cannot download"):
            load()
    hub.breaks_in = None
    hub.is_down = False
    assert identity(load()) == identity(load(tiny("idefics3")))


def test_only_the_missing_shard_is_fetched_again(hub, tiny, tmp_path):
    folder = shutil.copytree(tiny("idefics3"), tmp_path / "sharded")
    (folder / WEIGHTS).unlink()
    model = hf.AutoModelForImageTextToText.from_pretrained(tiny("idefics3"))
    model.save_pretrained(folder, max_shard_size="50KB")
    hub.publish(files_of(folder) | {"consolidated.safetensors": b"the same weights again"})
    load()
    first, *_ = sorted(Path(constants.HF_HUB_CACHE).glob("*/snapshots/*/model-*"))
    first.resolve().unlink()
    hub.requests.clear()
    assert identity(load()) == identity(load(tiny("idefics3")))
    assert hub.downloaded() == [first.name]


def test_a_second_tokenizers_folder_is_fetched(hub, tiny):
    hub.publish(files_of(tiny("blip")) | UNWANTED | {"qformer_tokenizer/vocab.txt": b"a"})
    snapshot = downloads.fetch_small_files(REPOSITORY)
    assert [path.parent.name for path in snapshot.glob("*/*")] == ["qformer_tokenizer"]


def test_offline_with_nothing_cached_makes_no_request(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="cannot download"):
        load()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("hub_is", "is_listed"),
    [
        ("switched off", False),
        ("switched off", True),
        ("down", False),
        ("at a later commit", False),
    ],
)
def test_an_earlier_releases_cache_gives_the_same_model(hub, tiny, monkeypatch, hub_is, is_listed):
    hub.publish(files_of(tiny("idefics3")) | {"trainer_state.json": b"{}"})
    fetch_as_earlier_releases_did(files_of(tiny("idefics3")))
    if is_listed:  # as when several files were asked for at once
        snapshot_download(REPOSITORY, allow_patterns=WEIGHTS)
    hub.publish(files_of(tiny("llava")))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", hub_is == "switched off")
    hub.is_down = hub_is == "down"
    hub.requests.clear()
    assert identity(load()) == identity(load(tiny("idefics3")))
    assert WEIGHTS not in hub.downloaded()


def test_a_hub_that_never_answers_is_asked_once(hub, tiny, monkeypatch):
    hub.publish(files_of(tiny("blip")))
    fetch_as_earlier_releases_did(files_of(tiny("blip")))
    monkeypatch.setattr(downloads, "PATIENCE", 0.1)
    hub.answers.clear()
    hub.requests.clear()
    assert identity(load()) == identity(load(tiny("blip")))
    assert hub.requests == [f"GET /api/models/{REPOSITORY}"]


def test_a_cache_without_its_tokenizer_is_refused_offline_and_mended_online(hub, tiny):
    hub.publish(files_of(tiny("blip")))
    fetch_as_earlier_releases_did(["config.json", "preprocessor_config.json", WEIGHTS])
    hub.is_down = True
    with pytest.raises(InputError, match=r"the tokenizer .* has 5 of"):
        load()
    hub.is_down = False
    assert identity(load()) == identity(load(tiny("blip")))


def test_pickled_weights_are_replaced_only_by_the_hubs_own_current_conversion(hub, tiny):
    files = files_of(tiny("vit-gpt2"))
    weights = files.pop(WEIGHTS)
    hub.publish(files | {"pytorch_model.bin": b"an earlier pickle"})
    hub.open_pull_request("SFconvertbot", {WEIGHTS: b"of the earlier pickle"})
    hub.publish(files | UNWANTED)
    hub.open_pull_request("a stranger", {WEIGHTS: b"anything"})
    with pytest.raises(InputError, match="has no safetensors"):
        load()
    hub.open_pull_request("SFconvertbot", {WEIGHTS: weights})
    expected = identity(load(tiny("vit-gpt2")))
    assert identity(load()) == expected
    assert "pytorch_model.bin" not in hub.downloaded()
    hub.requests.clear()
    assert identity(load()) == expected
    assert hub.requests == []


OWN_CODE = {"model_type": "theirs", "auto_map": {"AutoConfig": "own.Config"}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config.json": b'{"model_type": "gpt2"}'}, "does not write captions"),
        ({"config.json": json.dumps(OWN_CODE).encode()}, "code of its own"),
        ({"config.json": b'{"model_type": "of_next_year"}'}, "of_next_year"),
        ({"config.json": b"{"}, "the config file"),
        ({"config.json": None}, "it has no config.json"),
        ({WEIGHTS: None, "model.safetensors.index.json": b"{}"}, "does not list the model's"),
        ({"chat_template.jinja": None}, "has no chat template"),
        ({"chat_template.jinja": b"{{ raise_exception('no') }}"}, "cannot be given a picture"),
    ],
)
def test_a_model_is_refused_before_its_weights_are_fetched(hub, tiny, changes, message):
    files = files_of(tiny("llava")) | changes
    hub.publish({name: content for name, content in files.items() if content})
    with pytest.raises(InputError, match=message):
        load()
    assert WEIGHTS not in hub.downloaded()


def test_a_model_too_large_for_the_device_is_not_fetched(hub, tiny, monkeypatch):
    config = hf.LlavaConfig(text_config={"vocab_size": 400})  # but for that, LLaVA-7B
    hub.publish(files_of(tiny("llava")) | {"config.json": config.to_json_string().encode()})
    monkeypatch.setattr(parts, "_memory_of", lambda device: 16e9)
    with pytest.raises(InputError, match=r"27.2 GB in float32, and cpu has 16.0 GB: use --float16"):
        load()
    assert WEIGHTS not in hub.downloaded()


def test_a_listener_of_the_wrong_kind_is_not_fetched(hub, tiny):
    hub.publish(files_of(tiny("llava")) | {"config.json": b'{"model_type": "vit"}'})
    with pytest.raises(InputError, match="not a CLIP-like model"):
        load_listener(REPOSITORY, CPU, None, None)
    assert WEIGHTS not in hub.downloaded()


def test_a_gated_model_and_a_wrong_id_say_what_to_do(hub, tiny):
    hub.publish(files_of(tiny("llava")))
    hub.is_gated = True
    with pytest.raises(InputError, match="accept its terms"):
        load()
    with pytest.raises(InputError, match="check its id"):
        load("someone/misspelt")
