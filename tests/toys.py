"""Small speakers and pictures whose right answers are known."""

from pathlib import Path

import torch
from PIL import Image, ImageColor, ImageDraw

from rsa_caption import CharVocabulary, Options, WordVocabulary
from rsa_caption.features.timm_encoder import EncoderSpec
from rsa_caption.images.pictures import load_picture
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.lstm import LSTMDecoder, LSTMSizes
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker

PHOTOS = Path(__file__).parent / "photos"  # real ones
WORDS = ["a", "ab", "bc", "cab"]
FEATURES = 6
TINY_ENCODER = "test_resnet.r160_in1k"


def random_checkpoint(level="char", seed=0, words=WORDS):
    torch.manual_seed(seed)
    vocabulary = CharVocabulary(" ", words) if level == "char" else WordVocabulary(words)
    decoder = LSTMDecoder(len(vocabulary), LSTMSizes(FEATURES, 4, 5, 8))
    for parameter in decoder.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    spec = EncoderSpec(TINY_ENCODER, 32, (0.5,) * 3, (0.5,) * 3, 1, "")
    return Checkpoint(decoder.eval(), vocabulary, spec, Options())


def random_speaker(level="char", seed=0, device="cpu", words=WORDS):
    return LSTMSpeaker(random_checkpoint(level, seed, words), torch.device(device))


def random_features(images, seed=0):
    return torch.randn(images, FEATURES, generator=torch.Generator().manual_seed(seed))


def typical_features(decoder, images, seed=0):
    """Random ones, with the mean and the spread of the decoder's training photos."""
    noise = torch.randn(images, decoder.sizes.features, generator=torch.manual_seed(seed))
    return decoder.feature_mean + decoder.feature_scale * noise


class TableSpeaker:
    """Says whole captions with given probabilities. Feature `i` is the image `tables[i]`."""

    def __init__(self, vocabulary, *tables):
        self.vocabulary, self.tables = vocabulary, tables
        self.features = torch.arange(len(tables))

    def start(self, features):
        return [(image, []) for image in features.tolist()]

    def step(self, state, symbols):
        state = [(i, [*said, u]) for (i, said), u in zip(state, symbols.tolist(), strict=True)]
        mass = torch.zeros(len(state), len(self.vocabulary))
        for row, (image, said) in enumerate(state):
            for caption, probability in self.tables[image].items():
                ids = [self.vocabulary.start, *self.vocabulary.encode(caption), self.vocabulary.end]
                if ids[: len(said)] == said and len(ids) > len(said):
                    mass[row, ids[len(said)]] += probability
        return (mass / mass.sum(dim=1, keepdim=True).clamp(min=1e-30)).log(), state

    def reorder(self, state, rows):
        return [state[row] for row in rows.tolist()]


class AttentionSpeaker:
    """One attention layer whose cache starts with the image, and is updated in place."""

    def __init__(self, seed=0):
        torch.manual_seed(seed)
        self.vocabulary = WordVocabulary(WORDS)
        self.embedding = torch.randn(len(self.vocabulary), FEATURES)
        self.output = torch.randn(FEATURES, len(self.vocabulary))

    def start(self, features):
        return {"cache": features.unsqueeze(1)}

    def step(self, state, symbols):
        query = self.embedding[symbols].unsqueeze(1)
        state["cache"] = torch.cat([state["cache"], query.roll(state["cache"].size(1), -1)], dim=1)
        return self._attend(query, state["cache"]), state

    def reorder(self, state, rows):
        state["cache"] = state["cache"][rows]
        return state

    def uncached(self, image, symbols):
        inputs = [self.embedding[u].roll(n) for n, u in enumerate(symbols, start=1)]
        cache = torch.stack([image, *inputs]).unsqueeze(0)
        return self._attend(self.embedding[symbols[-1]].view(1, 1, -1), cache)[0]

    def _attend(self, query, cache):
        mixed = torch.nn.functional.scaled_dot_product_attention(query, cache, cache)
        return (mixed[:, 0] @ self.output).log_softmax(dim=-1)


def drawing(colour, shape, shift=0):
    """A "ball" or a "flag" (stripes) in one colour, on white."""
    picture = Image.new("RGB", (48, 48), "white")
    pen = ImageDraw.Draw(picture)
    if shape == "ball":
        pen.ellipse([6 + shift, 8, 36 + shift, 38], fill=colour)
    else:
        for top in range(shift % 4, 48, 8):
            pen.rectangle([shift, top, 47, top + 3], fill=colour)
    return picture


class Zoo(TableSpeaker):
    """Each even image looks like the next one, and like no other."""

    def __init__(self, *tables):
        super().__init__(WordVocabulary(["dog", "cat", "black", "white", "brown"]), *tables)

    def embed(self, features):
        pairs = torch.eye(len(self.tables))[features // 2]
        return pairs + 0.1 * torch.eye(len(self.tables))[-1] * (features % 2).unsqueeze(1)


class Palette(TableSpeaker):
    """A user's own speaker. It goes by the colour in the middle of a picture."""

    def __init__(self, tables):
        words = {word for table in tables.values() for text in table for word in text.split()}
        super().__init__(WordVocabulary(sorted(words)), *tables.values())
        self.colours = [ImageColor.getrgb(colour) for colour in tables]

    def encode(self, pictures):
        return torch.tensor([self.colours.index(p.getpixel((24, 24))) for p in pictures])


class ByColourWord:
    """A user's own listener: a caption fits a ball whose colour it names."""

    def encode(self, images):
        return torch.tensor([load_picture(image).getpixel((24, 24)) for image in images])

    def score(self, features, images, captions):
        def names(image, caption):
            named = [ImageColor.getrgb(w) for w in caption.split() if w in ImageColor.colormap]
            return 10.0 if tuple(features[image].tolist()) in named else 0.0

        pairs = zip(images, captions, strict=True)
        return [torch.tensor([names(n, caption) for n in some]) for some, caption in pairs]
