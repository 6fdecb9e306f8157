"""Two deep transformer decoders, in the two ways that NumPy programs keep a key-value cache.

Each is a generator of the logits of its steps: first of a prompt, and then of one token at a time.
`wrap` is given the function of one step, and may compile it.
"""

import math

import numpy as np

WIDTH, HEADS, WORDS, LONGEST = 32, 4, 50, 80
PROMPT = [3, 1, 4, 1, 5]


def softmax(scores):
    e = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def normalised(x, gain):
    return gain * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def rotated(x, angles):
    pairs = x.reshape(*x.shape[:-1], -1, 2)
    a, b = pairs[..., 0], pairs[..., 1]
    cos, sin = np.cos(angles)[None, :, None], np.sin(angles)[None, :, None]
    return np.stack([a * cos - b * sin, a * sin + b * cos], axis=-1).reshape(x.shape)


class Layer:
    def __init__(self, rng, window):
        self.heads, self.head_size, self.window = HEADS, WIDTH // HEADS, window
        self.query, self.key, self.value, self.out = rng.normal(0, 0.2, (4, WIDTH, WIDTH)).copy()
        self.up = rng.normal(0, 0.2, (WIDTH, 2 * WIDTH))
        self.down = rng.normal(0, 0.2, (2 * WIDTH, WIDTH))
        self.gain = np.ones(WIDTH)
        self.keys = np.zeros((2, LONGEST, HEADS, self.head_size))
        self.values = np.zeros((2, LONGEST, HEADS, self.head_size))

    def __call__(self, x, position, angles):
        batch, length, _ = x.shape
        end, h = position + length, normalised(x, self.gain)
        q, k, v = (
            (h @ weights).reshape(batch, length, self.heads, self.head_size)
            for weights in (self.query, self.key, self.value)
        )
        self.keys[:batch, position:end] = rotated(k, angles)
        self.values[:batch, position:end] = v
        first = max(0, position - self.window) if self.window else 0
        keys = self.keys[:batch, first:end].transpose(0, 2, 3, 1)
        values = self.values[:batch, first:end].transpose(0, 2, 1, 3)
        scores = rotated(q, angles).transpose(0, 2, 1, 3) @ keys / math.sqrt(self.head_size)
        if length > 1:
            scores = scores + np.triu(np.full((length, end - first), -np.inf), position - first + 1)
        x = (
            x
            + (softmax(scores) @ values).transpose(0, 2, 1, 3).reshape(batch, length, -1) @ self.out
        )
        return x + np.tanh(normalised(x, self.gain) @ self.up) @ self.down


class Model:
    def __init__(self, layers, window):
        rng = np.random.default_rng(0)
        self.embedding = rng.normal(size=(WORDS, WIDTH))
        self.angles = np.outer(np.arange(LONGEST), 0.5 ** np.arange(WIDTH // HEADS // 2))
        self.layers = [Layer(rng, window) for _ in range(layers)]

    def step(self, tokens, position):
        x = self.embedding[tokens]
        angles = self.angles[position : position + tokens.shape[1]]
        for layer in self.layers:
            x = layer(x, position, angles)
        return x[:, [-1]] @ self.embedding.T


def with_a_cache_in_place(wrap, layers, steps, window=0):
    step, tokens, position = wrap(Model(layers, window).step), np.array([PROMPT]), 0
    for _ in range(steps):
        yield (logits := step(tokens, position))
        position, tokens = position + tokens.shape[1], logits.argmax(-1)


def attend(x, block, past, heads):
    q, k, v = np.split(normalised(x, block["gain"]) @ block["qkv"], 3, axis=-1)
    if past is not None:
        k, v = np.vstack([past[0], k]), np.vstack([past[1], v])
    mask = (np.tri(len(q), len(k), len(k) - len(q)) - 1) * 1e10
    parts = zip(*(np.split(each, heads, axis=-1) for each in (q, k, v)), strict=True)
    mixed = [softmax(a @ b.T / np.sqrt(a.shape[-1]) + mask) @ c for a, b, c in parts]
    return np.hstack(mixed) @ block["out"], (k, v)


def forward(tokens, words, places, blocks, heads, cache):
    if cache is None:
        x, cache = words[tokens] + places[range(len(tokens))], [None] * len(blocks)
    else:
        x = words[[tokens[-1]]] + places[[len(tokens) - 1]]
    kept = []
    for block, past in zip(blocks, cache, strict=True):
        change, present = attend(x, block, past, heads)
        x = x + change
        kept.append(present)
    return x[-1] @ words.T, kept


def with_a_cache_that_grows(wrap, layers, steps):
    rng = np.random.default_rng(0)
    words, places = rng.normal(size=(WORDS, WIDTH)), rng.normal(size=(LONGEST, WIDTH))
    shapes = {"gain": WIDTH, "qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH)}
    blocks = [{k: rng.normal(0, 0.2, shape) for k, shape in shapes.items()} for _ in range(layers)]
    step, tokens, cache = wrap(forward), list(PROMPT), None
    for _ in range(steps):
        logits, cache = step(tokens, words, places, blocks, HEADS, cache)
        yield logits
        tokens.append(int(logits.argmax()))
