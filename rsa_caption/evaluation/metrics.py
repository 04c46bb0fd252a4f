"""Scores for one system's captions of a test set: how informative, and how good as captions."""

from collections.abc import Collection, Sequence
from statistics import fmean

from torch import Tensor

from rsa_caption.evaluation.objects import objects_named
from rsa_caption.evaluation.statistics import Measure
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.ngrams import CiderD, bleu, bleu_counts
from rsa_caption.speakers.normalising import normalise


def listener_measures(
    test: TestSet, scores: Sequence[Tensor], verdicts: Sequence[bool | None] = ()
) -> dict[str, Measure]:
    """How well a listener finds the targets, from each target's scores [image], its own first.

    A tie is a fair draw. Given the captions' labels, it is also scored on the labelled ones.
    """
    ranks = [_ranks(logits) for logits in scores]
    found = [fmean(rank == 1 for rank in tied) for tied in ranks]
    reciprocal = [fmean(1 / rank for rank in tied) for tied in ranks]
    measures = {"accuracy": test.mean(found), "mrr": test.mean(reciprocal, scale=1)}
    if verdicts:
        pairs = list(zip(found, verdicts, strict=True))
        measures["found"] = test.mean(None if true is None else hit for hit, true in pairs)
        both = (None if true is None else hit * true for hit, true in pairs)
        measures["true_and_found"] = test.mean(both)
    return measures


def _ranks(logits: Tensor) -> range:
    """The ranks that the target shares with the images that are tied with it."""
    return range(1 + int((logits > logits[0]).sum()), 1 + max(1, int((logits >= logits[0]).sum())))


def label_measures(
    test: TestSet, verdicts: Sequence[bool | None], in_review: Sequence[bool]
) -> dict[str, Measure]:
    """How many captions are true, and how many were sent to review. Either list may be empty."""
    pairs = zip(in_review, verdicts, strict=False)
    caught = [sent if true is False else None for sent, true in pairs]
    shares = {"review": in_review, "true": verdicts, "false_in_review": caught}
    return {name: test.mean(flags) for name, flags in shares.items() if set(flags) - {None}}


def text_measures(
    test: TestSet, captions: Sequence[str], words: Collection[str], human: bool = False
) -> dict[str, Measure]:
    """Scores against the references. `words` are real words beyond the data set's own.

    A `human` caption is its image's first reference, and is scored against the others alone.
    """
    texts = [normalise(caption) for caption in captions]
    measures = {"length": test.mean([len(text.split()) for text in texts], scale=1)}
    if test.data.words:
        known = test.data.words.union(words)
        measures["non_words"] = test.mean(not known.issuperset(text.split()) for text in texts)
    corpus = test.data.captions
    if human:
        corpus = {image: references[1:] for image, references in corpus.items()}
    pairs = [(text, corpus[image]) for text, image in zip(texts, test.targets, strict=True)]
    if all(references for _, references in pairs):
        cider = CiderD([references for references in corpus.values() if references])
        unsupported = [bool(objects_named([text]) - objects_named(refs)) for text, refs in pairs]
        measures["bleu4"] = Measure.of(test.cluster_of, [bleu_counts(*p) for p in pairs], bleu)
        measures["cider"] = test.mean(cider(*pair) for pair in pairs)
        measures["unsupported"] = test.mean(unsupported)
    return measures


def distinct_words(captions: Sequence[str]) -> int:
    """How many different words the captions use."""
    return len({word for caption in captions for word in normalise(caption).split()})
