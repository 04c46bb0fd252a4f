"""The model that a run starts from: a new one, or a checkpoint with a grown vocabulary."""

from dataclasses import replace

import torch
from torch import Tensor

from rsa_caption.features.timm_encoder import EncoderSpec
from rsa_caption.options import Options
from rsa_caption.speakers.checkpoint import Checkpoint, spelt
from rsa_caption.speakers.familiarity import Familiarity
from rsa_caption.speakers.lstm import LSTMDecoder, LSTMSizes
from rsa_caption.speakers.vocabulary import CharVocabulary, TrainableVocabulary, WordVocabulary
from rsa_caption.training.config import Config
from rsa_caption.training.corpus import Split
from rsa_caption.training.lexicon import fit_lexicon

USUAL_MAX_LENGTH = {"char": 100, "word": 20}


def new_model(
    config: Config, train: Split, encoder: EncoderSpec, teacher: Checkpoint | None
) -> Checkpoint:
    """An untrained decoder, with the vocabulary and feature statistics of the training split.

    It starts from the teacher's summary of the image, if that has the same width.
    """
    model = config.model
    empty = CharVocabulary() if model.level == "char" else WordVocabulary()
    vocabulary = empty.grown(train.captions, model.min_count)
    sizes = LSTMSizes(train.features.size(1), model.summary, model.embedding, model.hidden)
    decoder = LSTMDecoder(len(vocabulary), sizes)
    decoder.fit_features(train.features)
    if teacher and teacher.decoder.sizes.summary == sizes.summary:
        decoder.project.load_state_dict(teacher.decoder.project.state_dict())
    decoder.bias.data = _log_frequencies(vocabulary, train.captions)
    longest = max(len(vocabulary.split(caption)) for caption in train.captions)
    defaults = Options(max_length=max(USUAL_MAX_LENGTH[model.level], longest), lexicon_weight=1.0)
    options = replace(defaults, **config.decoding)
    return with_lexicon_and_familiarity(Checkpoint(decoder, vocabulary, encoder, options), train)


def adapted_model(config: Config, train: Split, base: Checkpoint) -> Checkpoint:
    """`base`, with room for the training split's new symbols, which start out rare."""
    vocabulary = base.vocabulary.grown(train.captions, config.model.min_count)
    decoder = LSTMDecoder(len(vocabulary), base.decoder.sizes)
    weights = base.decoder.state_dict()
    embeddings = weights["embed.weight"]
    bias = weights["bias"]
    noise = decoder.embed.weight.detach()[len(base.vocabulary) :]  # as just initialised
    weights["embed.weight"] = torch.cat([embeddings, embeddings.mean(dim=0) + noise])
    weights["bias"] = torch.cat([bias, bias.median().expand(len(noise))])
    decoder.load_state_dict(weights)
    options = replace(base.options, **config.decoding)
    model = replace(base, decoder=decoder, vocabulary=vocabulary, options=options)
    return with_lexicon_and_familiarity(model, train)


def with_lexicon_and_familiarity(model: Checkpoint, train: Split) -> Checkpoint:
    """The model with these two fitted to the training split's features."""
    embeddings = model.decoder.standardise(train.features)
    lexicon = fit_lexicon(model.vocabulary.words, train, embeddings)
    return replace(model, familiarity=Familiarity.of(embeddings), lexicon=lexicon)


def _log_frequencies(vocabulary: TrainableVocabulary, captions: list[str]) -> Tensor:
    """The log unigram distribution [symbol], with add-one smoothing."""
    said = torch.cat([spelt(caption, vocabulary)[1:] for caption in captions])
    counts = said.bincount(minlength=len(vocabulary)) + 1
    return (counts / counts.sum()).log()
