"""The contrastive listener on tiny random models, against transformers' own scores."""

import json
import logging
import string
from logging.handlers import BufferingHandler

import pytest
import torch
import transformers
from torch.testing import assert_close

from rsa_caption import InputError
from rsa_caption.devices import has_onednn
from rsa_caption.listeners.loading import load_listener
from tests.toys import drawing

TOWER = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def save_tiny(family, folder):
    tokens = ["<|startoftext|>", "<|endoftext|>"]
    tokens += [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    tokenizer = transformers.CLIPTokenizer({t: n for n, t in enumerate(tokens)}, [])
    text = TOWER | {"vocab_size": len(tokens), "max_position_embeddings": 20}
    text |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config=TOWER | {"image_size": 16, "patch_size": 8}
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}Model")(config).eval()
    model.logit_scale.data.fill_(2)
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    processor = transformers.CLIPProcessor(pictures, tokenizer)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_scores_are_the_models_own_cached_or_not(family, tmp_path):
    model, processor = save_tiny(family, tmp_path / "model")
    pictures = [drawing("red", "ball"), drawing("blue", "flag").resize((70, 40))]
    captions = ["a red ball", "a flag " * 9]
    padding = {"padding": "max_length", "max_length": 20, "truncation": True}
    inputs = processor(text=captions, images=pictures, return_tensors="pt", **padding)
    expected = model(**inputs).logits_per_text.log_softmax(dim=1)
    for _ in range(2):
        listener = load_listener(
            str(tmp_path / "model"), torch.device("cpu"), None, tmp_path / "c", exact=True
        )
        scores = listener.score(listener.encode(pictures), [[0, 1]] * 2, captions)
        assert_close(torch.stack(scores).log_softmax(dim=1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.float32), reason="needs x86")
def test_a_checker_in_integers_is_the_same_model_with_a_cache_of_its_own(tmp_path):
    save_tiny("Siglip", tmp_path / "model")
    pictures = [drawing("red", "ball"), drawing("blue", "flag")]
    judge, checker = (
        load_listener(str(tmp_path / "model"), torch.device("cpu"), None, tmp_path, False, int8)
        for int8 in (False, True)
    )
    (judged,), (checked,) = (
        each.score(each.encode(pictures), [[0, 1]], ["a red ball"]) for each in (judge, checker)
    )
    assert checker.digest == judge.digest
    assert not torch.equal(checked, judged)
    assert_close(checked, judged, atol=0.2, rtol=0)


def test_a_config_with_unused_token_numbers_loads_quietly(tmp_path, monkeypatch):
    monkeypatch.delenv("TRANSFORMERS_VERBOSITY", raising=False)
    save_tiny("Siglip", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["text_config"]["bos_token_id"] = 987_654  # SigLIP's own is past its vocabulary too
    (tmp_path / "config.json").write_text(json.dumps(config))
    logger, heard = logging.getLogger("transformers"), BufferingHandler(capacity=100)
    monkeypatch.setattr(logger, "handlers", [heard])
    logger.setLevel(logging.WARNING)
    load_listener(str(tmp_path), torch.device("cpu"), None, None, exact=True)
    assert heard.buffer == []
    assert logger.level == logging.WARNING


def test_a_folder_with_no_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="give a hub id, or a folder with"):
        load_listener(str(tmp_path), torch.device("cpu"), None, None, exact=True)
