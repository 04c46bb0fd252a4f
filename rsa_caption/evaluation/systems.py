"""The systems that an evaluation compares: speakers under settings, other tools, and people."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rsa_caption.method import ScoreFunction
from rsa_caption.options import METHOD_NAMES, SHARED_WITH_BASELINE, Options
from rsa_caption.pipeline.captioner import Captioner
from rsa_caption.pipeline.signature import option_settings

Settings = Mapping[str, Any]  # keyword arguments of `Captioner.caption`

NOT_FOR_A_BASELINE = ("method", "parameters", "search", "rerank", "guide")


@dataclass(frozen=True)
class System:
    """What one row of a report scores."""

    model: str
    method: str
    signature: str
    source: Captioner | list[str]  # what writes the captions, or one that is given for each target
    settings: dict[str, Any] = field(default_factory=dict)  # as asked for, to label the row
    baseline: str | None = None  # the signature of the system to compare with
    defaults: dict[str, Any] = field(default_factory=dict)  # as in `SystemResult`


@dataclass(frozen=True)
class Sweep:
    """The settings that every speaker of an evaluation is run under."""

    settings: Sequence[Settings]
    baseline: str | ScoreFunction  # a method
    distractors: int
    search_only: bool
    _names: dict[int, str] = field(default_factory=dict)  # of methods and listeners, by their id

    def systems(self, model: str, captioner: Captioner) -> Iterator[System]:
        """A system for each of the settings, each after its baseline."""
        for asked in self.settings:
            own = self._configured(captioner, asked)
            if own.options.is_literal:  # the listener's options play no part
                own = replace(own, options=own.options.baseline())
            system = self._system(model, own, asked)

            # The baseline has those of the settings that apply to its method.
            if self.baseline == "literal":
                shared = {key: value for key, value in asked.items() if key in SHARED_WITH_BASELINE}
                plain = own.without_stages(own.stages.merge_copies)
                plain = replace(plain, options=own.options.baseline(), guide=None)
            else:
                shared = {key: asked[key] for key in asked if key not in NOT_FOR_A_BASELINE}
                shared["method"] = self.baseline
                plain = self._configured(captioner, shared)
            baseline = self._system(model, plain, shared)
            yield baseline
            if system.signature != baseline.signature:
                yield replace(system, baseline=baseline.signature)

    def _configured(self, captioner: Captioner, asked: Settings) -> Captioner:
        changes = {**asked, "guide": asked.get("guide") or None}
        captioner = captioner.configured(distractors=self.distractors, **changes)
        if self.search_only:
            captioner = replace(captioner.without_stages(merge_copies=False), search_only=True)
        return replace(captioner, one_for_each=True)

    def _system(self, model: str, captioner: Captioner, asked: Settings) -> System:
        signature = captioner.signature
        label = {name: value for name, value in asked.items() if name != "method"}
        label |= label.pop("parameters", {})
        if captioner.search_only:
            label["search_only"] = True

        # Different objects may share a name, and each needs a row of its own.
        method = captioner.options.method
        if not isinstance(method, str):
            method = self._name_for(method, option_settings(captioner.options)["method"])
        names = {"method": method} | ({} if signature.is_complete else {"speaker": model})
        for role, listener in [("guide", captioner.guide), ("checker", captioner.stages.checker)]:
            if listener and listener is asked.get(role):
                names[role] = label[role] = self._name_for(listener, signature.settings[role])
        signature = replace(signature, settings={**signature.settings, **names})
        stated = {"method", "parameters", *asked, *SHARED_WITH_BASELINE}
        plain = vars(Options())
        defaults = {
            name: value
            for name, value in vars(captioner.options).items()
            if name not in stated and value != plain[name]
        }
        return System(model, method, str(signature), captioner, label, defaults=defaults)

    def _name_for(self, thing: object, name: str) -> str:
        unused = unused_name(name, [*METHOD_NAMES, *self._names.values()])
        return self._names.setdefault(id(thing), unused)


def unused_name(name: str, used: Collection[str]) -> str:
    """The name, numbered if it is taken."""
    numbered = (f"{name}#{n}" for n in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in used)
