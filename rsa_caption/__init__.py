"""Captions that tell an image apart from its look-alikes.

The names in `__all__` and the functions of `rsa_caption.rsa` are the public interface. They are
imported on first use, so that the command line can answer `--help` without loading torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsa_caption.decoding.decode import decode as decode
    from rsa_caption.decoding.hypotheses import Hypothesis as Hypothesis
    from rsa_caption.decoding.logits_processor import (
        PragmaticLogitsProcessor as PragmaticLogitsProcessor,
    )
    from rsa_caption.decoding.methods import Step as Step
    from rsa_caption.errors import InputError as InputError
    from rsa_caption.evaluation.evaluate import evaluate as evaluate
    from rsa_caption.evaluation.report import Report as Report
    from rsa_caption.listeners.protocol import Listener as Listener
    from rsa_caption.method import Method as Method
    from rsa_caption.options import Options as Options
    from rsa_caption.pipeline.caption import Caption as Caption
    from rsa_caption.pipeline.captioner import Captioner as Captioner
    from rsa_caption.pipeline.captioner import load as load
    from rsa_caption.speakers.checkpoint import Checkpoint as Checkpoint
    from rsa_caption.speakers.checkpoint import load_checkpoint as load_checkpoint
    from rsa_caption.speakers.checkpoint import save_checkpoint as save_checkpoint
    from rsa_caption.speakers.protocol import Speaker as Speaker
    from rsa_caption.speakers.vocabulary import CharVocabulary as CharVocabulary
    from rsa_caption.speakers.vocabulary import WordVocabulary as WordVocabulary

__version__ = "0.1.0"

_MODULES = {
    "Caption": "pipeline.caption",
    "Captioner": "pipeline.captioner",
    "CharVocabulary": "speakers.vocabulary",
    "Checkpoint": "speakers.checkpoint",
    "Hypothesis": "decoding.hypotheses",
    "InputError": "errors",
    "Listener": "listeners.protocol",
    "Method": "method",
    "Options": "options",
    "PragmaticLogitsProcessor": "decoding.logits_processor",
    "Report": "evaluation.report",
    "Speaker": "speakers.protocol",
    "Step": "decoding.methods",
    "WordVocabulary": "speakers.vocabulary",
    "decode": "decoding.decode",
    "evaluate": "evaluation.evaluate",
    "load": "pipeline.captioner",
    "load_checkpoint": "speakers.checkpoint",
    "save_checkpoint": "speakers.checkpoint",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
