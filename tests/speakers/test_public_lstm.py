"""The documented way from `encode`'s features to a differentiable loss."""

import pytest
import torch

import rsa_caption
from tests.helpers import LEVELS
from tests.toys import drawing, random_checkpoint, random_features, random_speaker


@LEVELS
def test_steps_lower_the_loss_and_the_model_captions_with_the_new_weights(
    level, trained, encoder_folder, tmp_path
):
    def load(model):
        return rsa_caption.load(model, encoder=encoder_folder, device="cpu")

    def literal(captioner):
        found = captioner.caption(photos, method="literal", lexicon_weight=0)
        return [caption.text for caption in found]

    photos = [drawing("red", "ball"), drawing("blue", "flag")]
    captioner = load(trained[level])
    before = literal(captioner)
    with torch.inference_mode():
        features = captioner.encode(photos)
    model = rsa_caption.load_checkpoint(trained[level])
    optimiser = torch.optim.AdamW(model.decoder.parameters(), lr=0.02)
    losses = []
    for _ in range(40):
        loss = model.loss(features, ["Flag, a flag.", "Blue ball!"])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10

    rsa_caption.save_checkpoint(model, str(tmp_path / "mine.safetensors"))
    mine = load(tmp_path / "mine.safetensors")
    assert literal(mine) == ["flag a flag", "blue ball"] != before
    assert mine.speaker.digest != captioner.speaker.digest
    assert literal(captioner) == before


@LEVELS
def test_the_loss_is_that_of_the_speaker_which_the_search_steps(level):
    speaker, features, captions = random_speaker(level), random_features(2), ["a cab", "bc ab a"]
    vocabulary, log_s0 = speaker.vocabulary, []
    for image, caption in enumerate(captions):
        state, latest = speaker.start(features[[image]]), vocabulary.start
        for symbol in [*vocabulary.encode(caption), vocabulary.end]:
            s0, state = speaker.step(state, torch.tensor([latest]))
            log_s0.append(s0[0, symbol].item())
            latest = symbol
    loss = random_checkpoint(level).loss(features, captions)
    assert loss.item() == pytest.approx(-sum(log_s0) / len(log_s0), abs=1e-5)


@pytest.mark.parametrize(
    ("captions", "message"),
    [("ab", "must be a list"), ([], "must be a list"), (["a"], r"shape \[1, 6\], not \[2, 6\]")],
)
def test_captions_that_do_not_match_the_features_are_refused(captions, message):
    with pytest.raises(rsa_caption.InputError, match=message):
        random_checkpoint().loss(random_features(2), captions)
