"""A decoding method of your own, in which the listener's weight fades as the caption grows.

The first run downloads the model's image encoder. The command line takes the method too:

    rsa-caption caption PHOTOS --method examples/own_method.py:fading --parameter decay=0.9
"""

from pathlib import Path

import rsa_caption
from rsa_caption.rsa import literal_listener


def fading(step: rsa_caption.Step, options: rsa_caption.Options, *, decay=0.8, penalty=1.0):
    """Scores [target, beam, symbol] for the next word. Arguments after the star are its own."""
    alpha = options.alpha * decay**step.position
    l0 = literal_listener(step.s0, step.belief, options.listener_rationality)
    scores = step.target_s0 + alpha * l0[:, :, 0]  # image 0 is the target

    # The method also sees the caption so far. Each use of a word makes it less likely again.
    said = step.symbols[..., : step.position]
    scores = scores.scatter_add(-1, said, scores.new_full(said.shape, -penalty))
    return scores.log_softmax(dim=-1)


if __name__ == "__main__":
    folder = Path(rsa_caption.__file__).parent / "demo_photos"
    photos = [folder / "shirt-1.jpg", folder / "shirt-2.jpg"]
    captioner = rsa_caption.load("word")
    for decay in (1.0, 0.5):  # an alpha that stays this high buys false details
        captions = captioner.caption(photos, method=fading, alpha=30, parameters={"decay": decay})
        for photo, caption in zip(photos, captions, strict=True):
            print(f"decay {decay}  {photo.name}  {caption.text}")
