"""Loading from the Hugging Face hub with transformers: safetensors only, and no remote code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from rsa_caption.devices import is_out_of_memory
from rsa_caption.errors import InputError, needing_extra
from rsa_caption.speakers.downloads import fetch_small_files, fetch_weights, first_line
from rsa_caption.speakers.names import ALIASES

LEAST_TOKENS = 0.1  # of the model's vocabulary, that its tokenizer must know


def require_transformers(name: str | Path) -> Any:
    """The library, which is an optional dependency."""
    with needing_extra(f"the model {str(name)!r}"):
        import cachetools  # noqa: F401
        import transformers
    return transformers


class ModelFiles:
    """A model's folder: the user's own, or one in the hub's cache.

    transformers is given only the folder, so it makes no request of its own. The weights are
    fetched last, by `network`, so that a model can be refused without them.
    """

    def __init__(self, name: str | Path) -> None:
        self.name = str(name)
        self._transformers = require_transformers(name)
        source = ALIASES.get(self.name.lower(), self.name)
        self._repository = None if Path(source).is_dir() else source
        self._folder = fetch_small_files(source) if self._repository else Path(source)
        self.config = self.load("AutoConfig")

    def load(self, kind: str, **arguments: Any) -> Any:
        """What the transformers class `kind` reads from the folder."""
        with self._loading():
            return getattr(self._transformers, kind).from_pretrained(
                self._folder, local_files_only=True, trust_remote_code=False, **arguments
            )

    def skeleton(self, kind: str) -> Any:
        """The network without weights, which takes no memory."""
        config = self.load("AutoConfig")  # a network changes the config that it is given
        with self._loading(), torch.device("meta"):
            return getattr(self._transformers, kind).from_config(config, trust_remote_code=False)

    def network(self, kind: str, dtype: torch.dtype) -> Any:
        """The network with all its weights. transformers would fill missing ones at random."""
        if self._repository:
            fetch_weights(self._repository, self._folder)
        model, loading_info = self.load(
            kind, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
        missing = loading_info["missing_keys"]
        # An image encoder's pooler is often left out, and a captioner does not use it.
        needed = [key for key in missing if not key.startswith("encoder.pooler.")]
        if needed:
            raise InputError(f"the weights of {self.name!r} lack {min(needed)}")
        for key in missing:
            model.get_parameter(key).data.zero_()  # so that the model's digest stays the same
        return model.eval()

    def check_processor(self, processor: Any) -> None:
        """Refuse half a processor or an empty tokenizer, which is what missing files give."""
        if not all(hasattr(processor, part) for part in ("image_processor", "tokenizer")):
            raise InputError(f"the model {self.name!r} lacks a tokenizer or an image processor")
        known = len(processor.tokenizer)
        needed = getattr(self.config.get_text_config(), "vocab_size", 0)
        if known < LEAST_TOKENS * needed:
            raise InputError(
                f"the tokenizer of {self.name!r} has {known} of the model's {needed:,} tokens: "
                "its files are missing"
            )

    @contextmanager
    def _loading(self) -> Iterator[None]:
        # transformers warns of harmless things in published configs, such as SigLIP's.
        logging = self._transformers.logging
        verbosity = logging.get_verbosity()
        if "TRANSFORMERS_VERBOSITY" not in os.environ:
            logging.set_verbosity_error()
        try:
            yield
        except Exception as error:  # transformers raises many kinds for a file that it cannot use
            if is_out_of_memory(error):
                raise
            if "image_token" in str(error) and self.config.model_type == "florence2":
                raise InputError(
                    f"{self.name!r} is in Florence-2's first format, which needs code of its own: "
                    "use a converted one, such as florence-community/Florence-2-base"
                ) from error
            cause = first_line(error)
            if "trust_remote_code" in str(error):
                cause = "it needs code of its own, which is never run"
            raise InputError(
                f"cannot load {self.name!r}: give a hub id, or a folder with its config and "
                f"safetensors ({cause})"
            ) from error
        finally:
            logging.set_verbosity(verbosity)
