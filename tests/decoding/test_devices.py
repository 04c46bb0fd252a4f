"""What a GPU needs of the search, shown without one."""

import pytest
import torch

from rsa_caption import InputError, Options, WordVocabulary, decode, load
from rsa_caption.decoding import search
from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.decoding.trials import Trial, batch_trials
from rsa_caption.speakers.checkpoint import save_checkpoint
from tests.helpers import Wrapped, assert_same
from tests.test_devices import OUT_OF_MEMORY
from tests.toys import TableSpeaker, random_checkpoint, random_features, random_speaker

OPTIONS = Options(
    alpha=2, beam=3, n_best=2, cutoff=0.05, drop_below=0.1, max_length=24, lexicon_weight=1
)


@pytest.mark.parametrize("method", ["literal", "rsa", "s2", "word-starts", "emitter-suppressor"])
def test_a_step_runs_on_the_meta_device_which_has_no_values_to_read(method):
    speaker, features = random_speaker(device="meta"), random_features(3).to("meta")
    options = Options(**vars(OPTIONS) | {"method": method, "max_characters": 20})
    (batch,) = batch_trials(features, [Trial((0,), (1, 2)), Trial((1,))], 3, None)
    guards = Guards(speaker.vocabulary, options, features.device)
    running = search.Search(speaker, batch, options, guards, fixed_shapes=True)
    with torch.no_grad():
        running.step()
        running.step()
    assert running.beams.posterior.shape == (2, 3, 3)


def test_a_whole_search_reads_back_only_every_fourth_step(monkeypatch):
    steps, read_after = [], set()
    speaker = Wrapped(random_speaker())
    speaker.step = lambda *arguments: steps.append(1) or speaker.speaker.step(*arguments)
    options = Options(
        alpha=2, cutoff=0.05, drop_below=0.1, max_length=15, lexicon_weight=1, prefix="a " * 7
    )
    (batch,) = batch_trials(random_features(3), [Trial((0,), (1, 2)), Trial((1,))], 5, None)
    guards = Guards(speaker.vocabulary, options, torch.device("cpu"))
    running = search.Search(speaker, batch, options, guards, fixed_shapes=True)
    for name in ("tolist", "item", "nonzero", "__bool__", "__int__"):
        real = getattr(torch.Tensor, name)
        monkeypatch.setattr(
            torch.Tensor, name, lambda t, real=real: read_after.add(len(steps)) or real(t)
        )
    running.run()
    assert read_after == {4, 8, 12, 16}


def test_the_step_compiles_as_one_graph_and_gives_the_same_captions(monkeypatch, tmp_path):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    step = torch.compile(search.Search.step, backend=backend, fullgraph=True, dynamic=True)
    monkeypatch.setattr(search, "compiled_step", lambda: step)
    features = random_features(7)
    save_checkpoint(random_checkpoint(), tmp_path / "model.safetensors")
    speaker = load(tmp_path / "model.safetensors", device="cpu", exact=True).speaker
    expected = decode(speaker, features, options=OPTIONS)
    assert not graphs
    speaker = load(tmp_path / "model.safetensors", device="cpu", exact=True, compile=True).speaker
    assert_same(decode(speaker, features, options=OPTIONS), expected)
    assert 1 <= len(graphs) <= 4


def test_a_batch_shrinks_only_to_powers_of_two():
    lengths = [1] * 3 + [5] * 5 + [9] * 2 + [13]
    tables = [{" ".join("a" * length): 1} for length in lengths]
    speaker, sizes = Wrapped(TableSpeaker(WordVocabulary("a"), *tables)), []
    speaker.step = lambda state, u: sizes.append(len(u)) or speaker.speaker.step(state, u)
    (batch,) = batch_trials(speaker.features, [Trial((n,)) for n in range(11)], 1, None)
    guards = Guards(speaker.vocabulary, Options(), torch.device("cpu"))
    found = search.Search(speaker, batch, Options(beam=1), guards, fixed_shapes=True).run()
    assert [len(best.text.split()) for (best,) in found] == lengths
    assert sorted(set(sizes) - {11}) in ([1, 4, 8], [1, 2, 4, 8])


class Cramped(Wrapped):
    most = 30
    error = torch.OutOfMemoryError

    def step(self, state, symbols):
        if len(symbols) > self.most:
            raise self.error
        return self.speaker.step(state, symbols)


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_batches_shrink_when_memory_runs_out(error):
    speaker, features = random_speaker(), random_features(9)
    cramped = Cramped(speaker)
    cramped.error = error
    expected = decode(speaker, features, options=OPTIONS)
    assert_same(decode(cramped, features, options=OPTIONS), expected)
    job = features, [range(9)] * 4, ["a", "bc", "cab", " a"]
    torch.testing.assert_close(log_likelihoods(cramped, *job), log_likelihoods(speaker, *job))
    cramped.most = 8
    with pytest.raises(InputError, match="too little memory"):
        decode(cramped, features, options=OPTIONS)


def test_another_fault_is_not_taken_for_a_lack_of_memory():
    cramped = Cramped(random_speaker())
    cramped.error = RuntimeError("shapes cannot be multiplied")
    cramped.most = 8
    with pytest.raises(RuntimeError, match="shapes"):
        decode(cramped, random_features(9), options=OPTIONS)
