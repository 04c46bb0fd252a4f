"""The lexicon of every pretrained model. It goes by the model's own S0, and by the kind of word.

The weights were fitted to model-labelled dev captions of SmolVLM-256M and SmolVLM-500M, and the
calibration to the captions that `smolvlm` and the preset then chose.
"""

import torch

from rsa_caption.speakers.lexicon import Lexicon

USUAL = 2.9  # log odds, for a word of which the speaker is certain
# The speaker is unsure of these words because it could go on in many ways, not because they lie.
GRAMMAR = (
    "a an the and or of in on at to by for from with that which who is are has have it its his "  # noqa: SIM905
    "her their as near against while there this".split()
)
COUNTS = ["pair", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
CHANGES = dict.fromkeys(GRAMMAR, 4.1) | dict.fromkeys(COUNTS, -2.2)

PRETRAINED = Lexicon(
    words=list(CHANGES),
    bias=USUAL + torch.tensor([*CHANGES.values(), 0.0]),
    s0_weight=0.49,
    calibration=(1.3, -0.15),
)
