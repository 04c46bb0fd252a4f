"""Captions that tell an image apart from its look-alikes.

The names in `__all__` and the functions of `rsa_caption.rsa` are the public interface. They are
imported on first use, so that the command line can answer `--help` without loading torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsa_caption.captioner import Caption, Captioner, load
    from rsa_caption.decoding.decode import decode
    from rsa_caption.decoding.hypotheses import Hypothesis
    from rsa_caption.decoding.methods import Step
    from rsa_caption.decoding.options import Options
    from rsa_caption.errors import InputError
    from rsa_caption.evaluation.report import Report
    from rsa_caption.evaluation.sweep import evaluate
    from rsa_caption.speakers.protocol import Speaker
    from rsa_caption.speakers.vocabulary import CharVocabulary, WordVocabulary

__all__ = [
    "Caption",
    "Captioner",
    "CharVocabulary",
    "Hypothesis",
    "InputError",
    "Options",
    "Report",
    "Speaker",
    "Step",
    "WordVocabulary",
    "decode",
    "evaluate",
    "load",
]

_MODULES = {
    "Caption": "captioner",
    "Captioner": "captioner",
    "CharVocabulary": "speakers.vocabulary",
    "Hypothesis": "decoding.hypotheses",
    "InputError": "errors",
    "Options": "decoding.options",
    "Report": "evaluation.report",
    "Speaker": "speakers.protocol",
    "Step": "decoding.methods",
    "WordVocabulary": "speakers.vocabulary",
    "decode": "decoding.decode",
    "evaluate": "evaluation.sweep",
    "load": "captioner",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
