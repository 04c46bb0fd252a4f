"""Scores for how true captions are, by whatever is known of their images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from rsa_caption.errors import InputError
from rsa_caption.evaluation.blind import BlindLabels
from rsa_caption.evaluation.colours import chance_of_picking, names_value
from rsa_caption.evaluation.data import Facts
from rsa_caption.evaluation.invented import invents_text
from rsa_caption.evaluation.objects import objects_named
from rsa_caption.evaluation.statistics import Measure
from rsa_caption.evaluation.systems import Written
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.io.tables import heading_of
from rsa_caption.speakers.normalising import normalise


@dataclass(frozen=True)
class Truth:
    """What an evaluation knows of its test set's images.

    Attributes:
        test: The clusters.
        facts: A table's cells, or object labels.
        attribute: The table's column that captions should agree with.
        labels: Verdicts on single captions.
    """

    test: TestSet
    facts: Facts
    attribute: str | None = None
    labels: BlindLabels | None = None

    def __post_init__(self) -> None:
        if self.attribute and not any(self._values()):
            raise InputError(f"the data gives no value of the attribute {self.attribute!r}")

    def measures(self, written: Sequence[Written]) -> dict[str, Measure]:
        """The scores that need no labels, by metric, from each target's caption."""
        captions = [each.text for each in written]
        measures = {}
        if any(each.in_review is not None for each in written):
            measures["review"] = self._share([each.in_review for each in written])
        if self.facts.objects:
            measures["chair"] = self._chair(captions)
        if self.facts.cells:
            measures["invented"] = self._invented(captions)
        if self.attribute:
            measures |= self._agreement(captions)
        return measures

    def verdicts(self, captions: Sequence[str]) -> list[bool | None]:
        """Whether each target's caption is true. Each photo counts once, and the rest are None.

        The list is empty if the labels do not cover these captions.
        """
        first = self.test.first_items
        names = [self.test.references.names[self.test.targets[item]] for item in first]
        labels = self.labels and self.labels.verdicts(names, [captions[item] for item in first])
        if not labels:
            return []
        by_item = dict(zip(first, labels, strict=True))
        return [by_item.get(item) for item in range(len(captions))]

    def labelled_measures(
        self,
        written: Sequence[Written],
        verdicts: Sequence[bool | None],
        found: Mapping[str, Sequence[float]],
    ) -> dict[str, Measure]:
        """The scores over the labelled photos. `found` has each judge's success on each target."""

        def over_labelled(values: Iterable[float]) -> Measure:
            pairs = zip(values, verdicts, strict=True)
            return self._share([None if verdict is None else value for value, verdict in pairs])

        measures = {"true": self._share(verdicts)}
        for judge, picked in found.items():
            measures[f"found/{judge}"] = over_labelled(picked)
            both = (each if verdict else 0 for each, verdict in zip(picked, verdicts, strict=True))
            measures[f"true_and_found/{judge}"] = over_labelled(both)
        caught = [
            each.in_review if verdict is False else None
            for each, verdict in zip(written, verdicts, strict=True)
        ]
        if any(flag is not None for flag in caught):
            measures["false_in_review"] = self._share(caught)
        return measures

    def _chair(self, captions: Sequence[str]) -> Measure:
        """Captions that name an object which the image's labels lack (Rohrbach et al.'s CHAIRs)."""
        flags: list[bool | None] = []
        for caption, image in zip(captions, self.test.targets, strict=True):
            held = self.facts.objects.get(image)
            flags.append(None if held is None else bool(objects_named([normalise(caption)]) - held))
        return self._share(flags)

    def _invented(self, captions: Sequence[str]) -> Measure:
        cells = self.facts.cells
        brands = {row["brand"] for row in cells.values() if "brand" in row}
        invents = partial(invents_text, brands=brands)
        rows = [cells.get(image, {}) for image in self.test.targets]
        return self._share(list(map(invents, captions, rows)))

    def _agreement(self, captions: Sequence[str]) -> dict[str, Measure]:
        values = self._values()
        in_cluster: list[list[str]] = [[] for _ in self.test.clusters]
        for item, value in zip(self.test.items, values, strict=True):
            if value:
                in_cluster[item.cluster].append(value)
        named: list[bool | None] = []
        picked: list[float | None] = []
        for caption, item, value in zip(captions, self.test.items, values, strict=True):
            choices = in_cluster[item.cluster]
            named.append(names_value(caption, value) if value else None)
            picked.append(chance_of_picking(caption, value, choices) if value else None)
        return {"attribute_named": self._share(named), "attribute_picked": self._share(picked)}

    def _values(self) -> list[str | None]:
        """Each target's value of the attribute."""
        heading = heading_of(self.attribute or "")
        return [self.facts.cells.get(image, {}).get(heading) for image in self.test.targets]

    def _share(self, values: Sequence[float | None]) -> Measure:
        """The mean over the targets that have a value."""
        counts = [(0, 0) if value is None else (value, 1) for value in values]
        return Measure.of([item.cluster for item in self.test.items], counts)
