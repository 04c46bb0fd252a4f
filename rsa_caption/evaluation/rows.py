"""An evaluation's results, as plain data."""

from dataclasses import dataclass, field
from typing import Any

from rsa_caption.evaluation.statistics import Estimate


@dataclass(frozen=True)
class SystemResult:
    """One system's results.

    Attributes:
        model: The speaker, the file of given captions, or "human".
        method: The decoding method.
        settings: The options that were changed from the model's defaults.
        signature: Everything that the scores depend on.
        scores: By metric: "true_and_found/LISTENER", "true", "found/LISTENER",
            "accuracy/LISTENER", "mrr/LISTENER", "bleu4", "cider", "length", "distinct_words",
            "non_words", "unsupported", "chair", "invented", "attribute_named",
            "attribute_picked", "review" and "false_in_review", as far as the data allows.
            Each has `value`, `low` and `high`.
        changes: Paired differences from the baseline, which also have `p`.
        captions: One for each of the report's `targets`.
        in_review: For each caption, whether its `review` held a reason. Empty for other tools'.
        chances: For each caption, its stated chance of being true. Empty where none is stated.
        verdicts: For each caption, its label, or None if it does not count. Empty without labels.
    """

    model: str
    method: str
    settings: dict[str, Any]
    signature: str
    scores: dict[str, Estimate]
    changes: dict[str, Estimate]
    captions: list[str]
    in_review: list[bool] = field(default_factory=list)
    chances: list[float] = field(default_factory=list)
    verdicts: list[bool | None] = field(default_factory=list)


@dataclass(frozen=True)
class Results:
    """A row for each system, on one test set.

    Attributes:
        signature: What all of the rows' scores depend on.
        listeners: The judges' names.
        targets: The image that each of a row's captions describes.
        rows: One for each system.
        baseline: The method that the rows' `changes` are measured from.
    """

    signature: str
    listeners: list[str]
    targets: list[str]
    rows: list[SystemResult]
    baseline: str = "literal"
