"""A lexicon from captions alone, with no labels of what is false.

For each word, a linear discriminant tells the photos whose captions hold it from the rest. Being
mentioned is not being true: "person" is true of most photos, and is seldom said. So a photo's score
is measured against the word's *usual* score, on the photos that do mention it. A rare word is also
more often false than a common one.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from rsa_caption.speakers.familiarity import principal_components
from rsa_caption.speakers.lexicon import Lexicon
from rsa_caption.training.corpus import Split

RANK = 192  # most principal components that the discriminants use
SHRINKAGE = 2.0  # added to each component's variance
RAREST = 1e-4  # the share of captions that is assumed for a word which none holds

# The logistic regression, as fitted to model-labelled dev captions of the shipped `word`.
INTERCEPT = 4.5
RARITY_WEIGHT = 0.55  # of the log odds that a caption holds the word
SCORE_WEIGHT = 0.5  # of the photo's score, in standard deviations from the usual one
S0_WEIGHT = 0.45


def fit_lexicon(words: Sequence[str], data: Split, embeddings: Tensor) -> Lexicon:
    """A lexicon of these words, from the training photos' embeddings [image, feature]."""
    photos = len(embeddings)
    components = principal_components(embeddings, min(RANK, *embeddings.shape))
    coordinates = embeddings @ components.T  # [image, component]
    variance = coordinates.square().mean(dim=0)
    shrunk = coordinates / (variance + SHRINKAGE)

    shares = _mention_shares(words, data)  # [word, image]
    mentions = shares @ torch.ones(photos)
    directions = shares @ shrunk  # [word, component]
    spread = (directions.square() @ variance).sqrt().clamp(min=1e-6)

    # The usual score leaves out each photo's own part in the direction, which a new photo lacks.
    summed_scores = ((shares @ coordinates) * directions).sum(dim=1)
    own_parts = (shares * shares) @ (coordinates * shrunk).sum(dim=1)
    usual = (summed_scores - own_parts) / (mentions * spread).clamp(min=1e-9)
    usual = usual.clamp(min=-5)  # a word that every caption holds has no direction to speak of

    commonness = pad(mentions / photos, (0, 1)).logit(eps=RAREST)
    bias = INTERCEPT + RARITY_WEIGHT * commonness - SCORE_WEIGHT * pad(usual, (0, 1))
    up = pad(SCORE_WEIGHT * directions.T / spread, (0, 1))
    return Lexicon(words, bias, S0_WEIGHT, reading=(components.T, up))


def _mention_shares(words: Sequence[str], data: Split) -> Tensor:
    """The share of each photo's captions that hold each word, as a sparse [word, image]."""
    entries = {word: entry for entry, word in enumerate(words)}
    pairs = [
        (entries[word], image)
        for image, caption in zip(data.image.tolist(), data.captions, strict=True)
        for word in sorted(entries.keys() & caption.split())
    ]
    indices = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
    shares = 1 / data.image.bincount()[indices[1]]
    shape = (len(words), len(data.features))
    return torch.sparse_coo_tensor(indices, shares, shape, check_invariants=True).coalesce()
