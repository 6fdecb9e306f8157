"""Trains a small network on scikit-learn's digits. A whole step is one plan, for any batch size."""

import itertools

import numpy as np
from anyshape import jit, value_and_grad
from sklearn.datasets import load_digits

BATCH = 64


def scores(layers, images):
    *hidden, last = layers
    for layer in hidden:
        images = np.maximum(images @ layer["weights"] + layer["bias"], 0)
    return images @ last["weights"] + last["bias"]


def cross_entropy(layers, images, labels):
    logits = scores(layers, images)
    logits -= logits.max(axis=1, keepdims=True)
    chosen = logits[np.arange(len(labels)), labels]
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - chosen)


@jit(strict=True)
def step(layers, images, labels, rate):
    """One step of gradient descent, in place. Returns the loss before it."""
    loss, slopes = value_and_grad(cross_entropy)(layers, images, labels)
    for layer, slope in zip(layers, slopes, strict=True):
        for name in layer:
            parameter = layer[name]
            parameter -= rate * slope[name]
    return loss


def initial_layers(widths, rng):
    return [
        {
            "weights": rng.normal(0, np.sqrt(2 / inputs), (inputs, outputs)).astype(np.float32),
            "bias": np.zeros(outputs, np.float32),
        }
        for inputs, outputs in itertools.pairwise(widths)
    ]


def train(epochs=20):
    """Returns the share of held-out digits that the trained network reads correctly."""
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    held_out, seen = np.split(rng.permutation(len(labels)), [297])
    layers = initial_layers([64, 48, 10], rng)
    for epoch in range(epochs):
        # 1500 images leave 28 for the last batch.
        batches = np.split(rng.permutation(seen), range(BATCH, len(seen), BATCH))
        losses = [step(layers, images[b], labels[b], 0.5 * 0.9**epoch) for b in batches]
        print(f"epoch {epoch + 1:>2}: loss {np.mean(losses):.4f}")
    return np.mean(scores(layers, images[held_out]).argmax(axis=1) == labels[held_out])


if __name__ == "__main__":
    print(f"accuracy on held-out digits: {train():.1%}")
    print(step.stats())
