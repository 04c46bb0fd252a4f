"""RSA over sets of attributes: tabular, and learned. The names in `__all__` are public."""

from rsa_caption.attributes.catalogue import Catalogue
from rsa_caption.attributes.learned import LearnedRSA
from rsa_caption.attributes.selection import Selection, select
from rsa_caption.attributes.tabular import Agent, solve
from rsa_caption.attributes.trials import Context, Trial

__all__ = ["Agent", "Catalogue", "Context", "LearnedRSA", "Selection", "Trial", "select", "solve"]
