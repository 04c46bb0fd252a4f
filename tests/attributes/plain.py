"""Learned RSA written out from its definitions: every feature of every message, in numpy."""

import itertools
import random
from collections import Counter

import numpy as np
from scipy.special import softmax

from rsa_caption.attributes import Trial

VALUES = {"colour": ["red", "blue"], "size": ["big", "small"], "tag": ["a", "b", "c"]}


def kind(attribute):
    return attribute.split(":")[0]


def random_object(rng):
    """It may lack a type, have two values of one, or have an attribute with no value."""
    attributes = [f"{name}:{value}" for name, values in VALUES.items() for value in values]
    return frozenset(rng.sample([*attributes, "shiny"], rng.randint(1, 4)))


def random_trials(seed, count):
    rng, trials = random.Random(seed), []
    for _ in range(count):
        target, *others = (random_object(rng) for _ in range(rng.randint(1, 3)))
        said = rng.sample(sorted(target), rng.randint(0, len(target)))
        trials.append(Trial(target, others, said, rng.choice(["p", "q", None])))
    return trials


def powerset(words, smallest, largest):
    sizes = range(smallest, largest + 1)
    return [m for size in sizes for m in itertools.combinations(sorted(words), size)]


def paper_features(referent, message):
    found = Counter(f"is {a}, says {b}" for a in referent for b in message)
    mentioned = sorted(set(map(kind, message)))
    omitted = sorted(set(map(kind, referent)).difference(mentioned))
    found.update([f"size {len(message)}", *(f"mentions {a}" for a in mentioned)])
    found.update(f"mentions {a} and {b}" for a, b in itertools.combinations(mentioned, 2))
    found.update(f"mentions {a}, omits {b}" for a in mentioned for b in omitted)
    found.update(f"omits {a} and {b}" for a, b in itertools.combinations(omitted, 2))
    return found


def cost_features(message, speaker):
    mentioned = sorted(set(map(kind, message)))
    found = Counter([f"cost of size {len(message)}", *(f"cost of {a}" for a in mentioned)])
    found.update(f"cost of {a} with {b}" for a, b in itertools.combinations(mentioned, 2))
    found.update(f"cost of {a} to {speaker}" for a in [*mentioned, *["a word"] * len(message)])
    return found


def vectors(counters, names):
    return np.array([[counter[name] for name in names] for counter in counters], dtype=float)


def paper_gradient(trial, names, weights, max_size):
    """Of log S1, by the paper's formula."""
    said = tuple(sorted(trial.description))
    messages = list(dict.fromkeys([said, *powerset(trial.words, 1, max_size)]))
    referents = [trial.target, *trial.distractors, frozenset()]
    phi = np.array([vectors([paper_features(r, m) for m in messages], names) for r in referents])
    s0 = softmax(phi @ weights, axis=1)
    l1 = s0 / s0.sum(axis=0)
    s1 = l1 / l1.sum(axis=1, keepdims=True)
    d_s0 = phi - (s0[..., None] * phi).sum(axis=1, keepdims=True)
    d_l1 = d_s0 - (l1[..., None] * d_s0).sum(axis=0)
    d_s1 = d_l1 - (s1[..., None] * d_l1).sum(axis=1, keepdims=True)
    return d_s1[0, 0]


def layers(referents, messages, speaker, names, weights, depth):
    """The last speaker and the first listener, with costs and a prior: [referent, message]."""
    phi = np.array([vectors([paper_features(r, m) for m in messages], names) for r in referents])
    ease = np.exp(-vectors([cost_features(m, speaker) for m in messages], names) @ weights)
    salience = [Counter(f"prior of {a}" for a in referent) for referent in referents]
    prior = np.exp(vectors(salience, names) @ weights)[:, None]
    table, speakers, listeners = np.exp(phi @ weights), [], []
    for _ in range(depth + 1):
        speakers.append(table * ease / (table * ease).sum(axis=1, keepdims=True))
        table = speakers[-1] * prior / (speakers[-1] * prior).sum(axis=0)
        listeners.append(table)
    return speakers[-1], listeners[0]
