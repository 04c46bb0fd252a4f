"""The cut encoder is held to timm's whole network."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from rsa_caption import InputError
from rsa_caption.features.last_stages import LastStages
from rsa_caption.features.timm_encoder import EncoderSpec, TimmEncoder
from tests.toys import TINY_ENCODER, drawing

CPU = torch.device("cpu")
PICTURES = [drawing("red", "ball"), drawing("blue", "flag")]


def encoder_named(name, folder, stages=1, size=32, colours=False):
    torch.manual_seed(0)
    save_file(timm.create_model(name).state_dict(), folder / "model.safetensors")
    return TimmEncoder(EncoderSpec.named(name, stages, size, folder, colours), CPU, folder)


@pytest.mark.parametrize(
    ("name", "count", "stages", "colours"),
    [
        (TINY_ENCODER, 1, 1, False),
        (TINY_ENCODER, 1, 3, True),
        (TINY_ENCODER, 2, 3, False),
        (TINY_ENCODER, 4, 2, True),
        ("test_convnext.r160_in1k", 1, 2, False),
        ("test_efficientnet.r160_in1k", 2, 1, False),
    ],
)
def test_changed_stages_give_the_features_of_the_whole_changed_network(
    name, count, stages, colours, tmp_path
):
    encoder = encoder_named(name, tmp_path, stages, colours=colours)
    last = LastStages(encoder, count)
    paths = [tmp_path / "0.png", tmp_path / "1.png"]
    for picture, path in zip(PICTURES, paths, strict=True):
        picture.save(path)
    before, maps = encoder(PICTURES), torch.stack([last.input_for(path) for path in paths])
    assert_close(last.features(maps, before), before)

    last.features(maps, before).sum().backward()
    weights = dict(last.network.named_parameters())
    assert all(weight.grad is not None for weight in weights.values())  # none is idle
    with torch.no_grad():
        for weight in weights.values():
            weight += 0.05 * torch.randn_like(weight)
    whole = TimmEncoder(encoder.spec, CPU, tmp_path, tuned_weights=weights)
    assert_close(last.features(maps, before), whole(PICTURES), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(whole(PICTURES), before, atol=1e-3)
    assert whole.signature != encoder.signature


def test_what_cannot_be_cut_is_refused(tmp_path):
    with pytest.raises(InputError, match="has 4 stages to fine-tune"):
        LastStages(encoder_named(TINY_ENCODER, tmp_path), 5)
    with pytest.raises(InputError, match="use a CNN"):
        LastStages(encoder_named("test_vit.r160_in1k", tmp_path, size=None), 1)


@pytest.mark.parametrize("name", ["layer9.weight", "conv1.weight"])
def test_tuned_weights_that_do_not_fit_are_refused(name, tmp_path):
    spec = encoder_named(TINY_ENCODER, tmp_path).spec
    with pytest.raises(InputError, match="does not hold the weights"):
        TimmEncoder(spec, CPU, tmp_path, tuned_weights={name: torch.ones(1)})(PICTURES)
