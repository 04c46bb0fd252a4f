"""How to read the scores of a listener and a lexicon. The values were chosen on dev data."""

from typing import NamedTuple


class Scale(NamedTuple):
    """For one kind of listener.

    Attributes:
        margin: By which a distinct caption fits its image better than any other.
        review_margin: Below which a caption that is not distinct also goes to review.
        sharpness: What the logits are multiplied by to give a probability.
        compares_captions: Whether a truer caption of one image gets a higher logit. A likelihood
            falls with every word, so it can only compare images.
    """

    margin: float
    review_margin: float
    sharpness: float
    compares_captions: bool


# A speaker's, and a CLIP-like model's. The first was chosen against SigLIP's choices, for LSTMs on
# DINOv2 features, and other speakers use it unchecked: scripts/check_distinct.py measures one.
LIKELIHOODS = Scale(margin=2.0, review_margin=2.0, sharpness=0.4, compares_captions=False)
SIMILARITIES = Scale(margin=1.5, review_margin=0.0, sharpness=1.0, compares_captions=True)

DOUBTFUL = 0.8  # a word is doubtful if its probability of being true is lower

# On the scale of similarities:
DETAIL_GAIN = 3.0  # by which a new caption must fit better than the plain one, with no lexicon
WRITING_GAIN = 3.0  # by which a name, number or quotation must raise the fit, to be kept
