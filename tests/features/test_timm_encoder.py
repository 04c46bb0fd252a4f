from dataclasses import replace

import pytest
import timm
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from torchvision import transforms

from rsa_caption import InputError
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from tests.toys import TINY_ENCODER, drawing

CPU = torch.device("cpu")
PICTURES = [drawing("red", "ball"), drawing("blue", "flag").resize((90, 31))]


def named(name, stages, folder, colours=False):
    return TimmEncoder(EncoderSpec.named(name, stages, None, folder, colours), CPU, folder)


@pytest.mark.parametrize("name", [TINY_ENCODER, "test_vit.r160_in1k", "test_convnext.r160_in1k"])
@pytest.mark.parametrize("stages", [1, 2])
def test_features_end_with_timms_own_and_do_not_depend_on_the_batch(name, stages, tmp_path):
    reference = timm.create_model(name, num_classes=0).eval()
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    config = reference.pretrained_cfg
    prepare = transforms.Compose(
        [
            transforms.Resize((160, 160), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    expected = reference(torch.stack([prepare(picture) for picture in PICTURES]))
    encoder = named(name, stages, tmp_path)
    features = encoder(PICTURES)
    assert (features.size(1) > expected.size(1)) == (stages > 1)
    assert_close(features[:, -expected.size(1) :], expected, atol=1e-4, rtol=1e-4)
    assert_close(encoder(PICTURES[:1]), features[:1], atol=1e-4, rtol=1e-4)


def test_offline_with_nothing_cached_names_the_model_and_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"resnet50\.a1_in1k.*folder.*--encoder"):
        named("resnet50.a1_in1k", 1, None)


@pytest.mark.parametrize(
    ("name", "stages", "message"),
    [
        ("resnet5", 1, "not a timm model"),
        ("resnet50.nope", 1, "not a timm model"),
        ("hf-hub:someone/resnet50", 1, "not a timm model"),
        ("resnet18.a1_in1k", 1, "does not hold the weights of resnet18"),
        (TINY_ENCODER, 9, "at most 5 stages"),
    ],
)
def test_a_wrong_encoder_is_refused(name, stages, message, encoder_folder):
    with pytest.raises(InputError, match=message):
        named(name, stages, encoder_folder)(PICTURES)


def test_other_weights_or_preprocessing_change_the_signature(encoder_folder, tmp_path, caplog):
    original = named(TINY_ENCODER, 1, encoder_folder)
    weights = load_file(encoder_folder / "model.safetensors")
    save_file(weights | {"bn1.bias": weights["bn1.bias"] + 1}, tmp_path / "model.safetensors")
    smaller = TimmEncoder(replace(original.spec, size=64), CPU, encoder_folder)
    assert original.signature != smaller.signature
    assert not caplog.text
    assert original.signature != TimmEncoder(original.spec, CPU, tmp_path).signature
    assert "not the file that this speaker was trained with" in caplog.text


def test_dinov2_equals_the_reference_library(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
    reference = Dinov2Model(config).eval()
    reference.save_pretrained(tmp_path)
    spec = EncoderSpec.named("facebook/dinov2-small", 1, 42, tmp_path)
    pixels = torch.stack([transforms.ToTensor()(p.resize((42, 42))) for p in PICTURES])
    tokens = reference(transforms.Normalize(spec.mean, spec.std)(pixels)).last_hidden_state
    expected = torch.cat([tokens[:, 1:].mean(dim=1), tokens[:, 0]], dim=1)
    assert_close(TimmEncoder(spec, CPU, tmp_path)(PICTURES), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match="multiple of 14"):
        TimmEncoder(replace(spec, size=40), CPU, tmp_path)(PICTURES)


def test_clip_equals_the_reference_library(tmp_path):
    from transformers import CLIPVisionConfig, CLIPVisionModel

    torch.manual_seed(0)
    reference = CLIPVisionModel(CLIPVisionConfig()).eval()
    save_file(named_for_open_clip(reference), tmp_path / "open_clip_model.safetensors")
    spec = EncoderSpec.named("timm/vit_base_patch32_clip_224.openai", 1, None, tmp_path)
    pixels = torch.stack([transforms.ToTensor()(p.resize((224, 224))) for p in PICTURES])
    states = reference(transforms.Normalize(spec.mean, spec.std)(pixels)).last_hidden_state
    tokens = torch.nn.functional.layer_norm(states, [768])  # the last norm starts as the identity
    expected = torch.cat([tokens[:, 1:].mean(dim=1), tokens[:, 0]], dim=1)
    exact = TimmEncoder(spec, CPU, tmp_path)
    assert_close(exact(PICTURES), expected, atol=1e-4, rtol=1e-4)

    fast = TimmEncoder(spec, CPU, tmp_path, exact=False, allow_int8=True)
    features = fast(PICTURES)
    assert torch.cosine_similarity(features, expected).min() > 0.99
    assert fast.signature != exact.signature
    if fast.int8:
        assert torch.equal(fast(PICTURES[1:2]), features[1:2])
        assert fast.signature != TimmEncoder(spec, CPU, tmp_path, exact=False).signature


def named_for_open_clip(model):
    renamed = {
        "vision_model.": "",
        "embeddings.class_embedding": "class_embedding",
        "embeddings.patch_embedding": "conv1",
        "embeddings.position_embedding.weight": "positional_embedding",
        "pre_layrnorm": "ln_pre",
        "post_layernorm": "ln_post",
        "encoder.layers": "transformer.resblocks",
        "self_attn": "attn",
        "layer_norm": "ln_",
        "fc1": "c_fc",
        "fc2": "c_proj",
    }
    weights = {"visual.proj": torch.zeros(768, 512), "logit_scale": torch.zeros(())}
    for name, weight in model.state_dict().items():
        for old, new in renamed.items():
            name = name.replace(old, new)
        weights[f"visual.{name}"] = weight
    for query in [name for name in weights if ".q_proj." in name]:
        parts = [weights.pop(query.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[query.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    return weights


def test_colours_are_a_histogram_that_favours_the_centre(encoder_folder):
    def shares(*box):
        picture = Image.new("RGB", (160, 160), "white")
        picture.paste((255, 0, 10), box)  # a red just short of a full turn of hue
        features = named(TINY_ENCODER, 1, encoder_folder, colours=True)([picture])
        return (features[0, -108:] / 10) ** 4

    red = 8  # the first hue, fully saturated and bright
    assert shares(0, 0, 160, 160)[red] == pytest.approx(1)
    assert shares(0, 0, 80, 160)[red] == pytest.approx(0.5, abs=0.03)
    assert shares(60, 60, 100, 100)[red] > 20 * shares(0, 0, 40, 40)[red] > 0


@pytest.mark.parametrize(("exact", "expected"), [(True, "ieee"), (False, "tf32")])
def test_exact_turns_tf32_off_while_encoding(encoder_folder, exact, expected):
    spec = EncoderSpec.named(TINY_ENCODER, 2, None, encoder_folder)
    encoder, used = TimmEncoder(spec, CPU, encoder_folder, exact), set()
    for module in encoder.network.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.register_forward_hook(
                lambda *_: used.add(torch.backends.cudnn.conv.fp32_precision)
            )
    encoder(PICTURES)
    assert used == {expected}
    assert torch.backends.cudnn.allow_tf32


def test_tf32_comes_back_after_an_error(encoder_folder):
    with pytest.raises(InputError):
        named(TINY_ENCODER, 9, encoder_folder)(PICTURES)
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_hubs_name_for_the_weights_saves_hashing_them(tmp_path, is_shared):
    """The hub client links a snapshot to blobs/SHA256, which may link on to a shared store."""
    blob = tmp_path / "model/blobs" / ("a" * 64)
    shared = tmp_path / "blobs/bb" / ("b" * 64)
    snapshot = tmp_path / "model/snapshots/commit"
    for folder in (blob.parent, shared.parent, snapshot):
        folder.mkdir(parents=True)
    shared.write_bytes(b"weights")
    if is_shared:
        blob.symlink_to(shared)
    else:
        shared.rename(blob)
    (snapshot / "model.safetensors").symlink_to(f"../../blobs/{blob.name}")
    assert named(TINY_ENCODER, 1, snapshot).spec.weights_sha256 == "a" * 64
