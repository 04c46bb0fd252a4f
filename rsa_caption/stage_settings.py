"""The settings of the pipeline's stages. This module does not import torch."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Stages:
    """Which stages run around the search. The defaults are those of outputs that lack a setting.

    Attributes:
        cautious: Start from the literal caption, and add to it only where it fits another image.
        tidy: Cut openings such as "The image shows", and unconfirmed names, numbers and signs.
        checker: A listener, or its name, that decides `distinct` and confirms what is added.
        merge_copies: Count a photo and its copies as one image.
    """

    cautious: bool = False
    tidy: bool = False
    checker: Any = None
    merge_copies: bool = True
