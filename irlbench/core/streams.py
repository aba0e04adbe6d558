"""Hashes of settings, and random streams made from them."""

import hashlib
import json

import numpy as np


def fingerprint(value: object) -> str:
    """A hash of anything that JSON can hold."""
    text = json.dumps(value, sort_keys=True, default=lambda scalar: scalar.item())
    return hashlib.sha256(text.encode()).hexdigest()


def stream(seed: int, *names: object) -> np.random.Generator:
    """The stream of these names. It reveals neither the seed nor any other stream."""
    return np.random.default_rng(int(fingerprint([seed, *names]), 16))
