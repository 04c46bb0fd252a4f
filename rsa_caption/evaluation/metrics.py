"""Scores for one system's captions of a test set: how informative, and how good as captions."""

from collections.abc import Collection, Sequence
from functools import partial
from statistics import fmean

from torch import Tensor

from rsa_caption.evaluation.objects import objects_named
from rsa_caption.evaluation.statistics import Measure
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.ngrams import CiderD, bleu, bleu_counts
from rsa_caption.speakers.normalising import normalise


def listener_measures(test: TestSet, scores: Sequence[Tensor]) -> dict[str, Measure]:
    """Accuracy and mean reciprocal rank, from each item's scores [image], the target's first."""
    reciprocal = [(fmean(1 / rank for rank in _ranks(logits)), 1) for logits in scores]
    measure = partial(Measure.of, [item.cluster for item in test.items])
    accuracy = measure([(chance_found(logits), 1) for logits in scores])
    return {"accuracy": accuracy, "mrr": measure(reciprocal, scale=1)}


def chance_found(logits: Tensor) -> float:
    """1 if the listener picks the target, whose logit is the first. A tie is a fair draw."""
    return fmean(rank == 1 for rank in _ranks(logits))


def _ranks(logits: Tensor) -> range:
    """The ranks that the target shares with the images that are tied with it."""
    return range(1 + int((logits > logits[0]).sum()), 1 + max(1, int((logits >= logits[0]).sum())))


def text_measures(
    test: TestSet, captions: Sequence[str], words: Collection[str], human: bool = False
) -> dict[str, Measure]:
    """Scores against the references. `words` are real words beyond the data set's own.

    A `human` caption is its image's first reference, and is scored against the others alone.
    """
    measure = partial(Measure.of, [item.cluster for item in test.items])
    texts = [normalise(caption) for caption in captions]
    measures = {"length": measure([(len(text.split()), 1) for text in texts], scale=1)}
    if test.references.words:
        known = test.references.words.union(words)
        measures["non_words"] = measure([(not known.issuperset(t.split()), 1) for t in texts])
    corpus = test.references.captions
    if human:
        corpus = {image: references[1:] for image, references in corpus.items()}
    pairs = [(text, corpus[image]) for text, image in zip(texts, test.targets, strict=True)]
    if all(references for _, references in pairs):
        cider = CiderD([references for references in corpus.values() if references])
        unsupported = [bool(objects_named([text]) - objects_named(refs)) for text, refs in pairs]
        measures["bleu4"] = measure([bleu_counts(*pair) for pair in pairs], bleu)
        measures["cider"] = measure([(cider(*pair), 1) for pair in pairs])
        measures["unsupported"] = measure([(flag, 1) for flag in unsupported])
    return measures


def distinct_words(captions: Sequence[str]) -> int:
    """How many different words the captions use."""
    return len({word for caption in captions for word in normalise(caption).split()})
