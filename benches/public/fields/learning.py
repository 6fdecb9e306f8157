"""Machine learning: layers, optimisers, mixtures and language models."""

from functools import cache, partial
from importlib import import_module
from itertools import count

import numpy as np
from cases import cases_of
from numpy.random import rand, randint, randn


@cache
def fixed(*shape, dtype="f8", scale=1.0, seed=0):
    """Normal values that no call changes, made once because they are large."""
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def blobs(size, centres):
    return randn(size, 2) + 4 * randn(centres, 2)[randint(centres, size=size)]


case = cases_of("ML-From-Scratch")
LAYERS = "mlfromscratch.deep_learning.layers"


def with_adam(layer, input_shape):
    layer.set_input_shape(input_shape)
    layer.initialize(import_module("mlfromscratch.deep_learning.optimizers").Adam())
    return layer


@case(f"{LAYERS}:Conv2D.forward_pass", calls=4, checked=3)
def conv_forward(layers):
    """The second layer of convolutional_neural_network.py: 256 of 16 x 8 x 8, 32 filters."""
    layer = with_adam(layers.Conv2D(32, (3, 3)), (16, 8, 8))
    while True:
        yield partial(layer.forward_pass, fixed(256, 16, 8, 8))


@case(f"{LAYERS}:Conv2D.backward_pass", calls=3, checked=3)
def conv_backward(layers):
    """The second layer of convolutional_neural_network.py: 256 of 16 x 8 x 8, 32 filters."""
    layer = with_adam(layers.Conv2D(32, (3, 3)), (16, 8, 8))
    layer.forward_pass(fixed(256, 16, 8, 8))
    while True:
        yield partial(layer.backward_pass, fixed(256, 32, 8, 8))


@case(f"{LAYERS}:BatchNormalization.forward_pass", calls=50, varying=True)
def batch_norm_forward(layers):
    """Ten epochs of convolutional_neural_network.py: four batches of 256 and one of 55."""
    layer = with_adam(layers.BatchNormalization(), (32, 8, 8))
    images = fixed(1079, 32, 8, 8)
    while True:
        for start in range(0, len(images), 256):
            yield partial(layer.forward_pass, images[start : start + 256])


@case(f"{LAYERS}:Dense.backward_pass", calls=10)
def dense_backward(layers):
    """A hidden layer of multilayer_perceptron.py: 256 by 512, with Adam."""
    layer = with_adam(layers.Dense(512), (512,))
    layer.forward_pass(fixed(256, 512))
    while True:
        yield partial(layer.backward_pass, fixed(256, 512, seed=1))


@case(f"{LAYERS}:RNN.backward_pass", calls=10)
def rnn_backward(layers):
    """recurrent_neural_network.py: 512 sequences of 10 by 61, 10 units."""
    layer = with_adam(layers.RNN(10, bptt_trunc=5), (10, 61))
    layer.forward_pass(fixed(512, 10, 61))
    while True:
        yield partial(layer.backward_pass, fixed(512, 10, 61, seed=1))


@case("mlfromscratch.deep_learning.optimizers:Adam.update", calls=30)
def adam_of_one_array(optimizers):
    """The 512 by 512 weights of multilayer_perceptron.py."""
    adam, weights = optimizers.Adam(), fixed(512, 512)
    for step in count():
        weights = yield partial(adam.update, weights, fixed(512, 512, seed=1 + step % 2))


@case(
    "mlfromscratch.unsupervised_learning.gaussian_mixture_model:GaussianMixtureModel._expectation",
    calls=8,
    checked=4,
)
def mixture_expectation(mixtures):
    """gaussian_mixture_model.py: 100 points of the plane in 3 clusters."""
    points, model = blobs(100, 3), mixtures.GaussianMixtureModel(k=3)
    model._init_random_gaussians(points)
    while True:
        yield partial(model._expectation, points)
        model._maximization(points)


case = cases_of("deep-learning-from-scratch")


@case("common.layers:Convolution.forward", calls=6, checked=3)
def convolution(layers):
    """ch07/train_convnet.py: 100 digits of 28 x 28, 30 filters of 5 x 5."""
    layer = layers.Convolution(0.01 * randn(30, 1, 5, 5), np.zeros(30))
    while True:
        yield partial(layer.forward, fixed(100, 1, 28, 28, dtype="f4"))


@case("common.layers:Pooling.forward", calls=3, checked=2)
def pooling(layers):
    """ch07/train_convnet.py: 100 of 30 x 24 x 24, laid out as the convolution leaves them."""
    layer = layers.Pooling(2, 2)
    while True:
        yield partial(layer.forward, fixed(100, 24, 24, 30).transpose(0, 3, 1, 2))


@case("common.layers:BatchNormalization.backward", calls=300)
def batch_norm_backward(layers):
    """Chapter 6: batches of 100, layers of 100."""
    layer = layers.BatchNormalization(np.ones(100), np.zeros(100))
    for step in count():
        layer.forward(fixed(100, 100, seed=step % 3))
        yield partial(layer.backward, fixed(100, 100, seed=3))


@case("common.layers:Dropout.forward", calls=500)
def dropout(layers):
    """Chapter 6: batches of 100, layers of 100."""
    layer = layers.Dropout(0.2)
    while True:
        yield partial(layer.forward, fixed(100, 100))


@case("common.optimizer:Adam.update", calls=20)
def adam_of_a_dict(optimizer):
    """The six arrays of the network in ch07/train_convnet.py."""
    shapes = {"W1": (30, 1, 5, 5), "b1": (30,), "W2": (4320, 100), "b2": (100,)}
    shapes |= {"W3": (100, 10), "b3": (10,)}
    adam, params = optimizer.Adam(), {key: fixed(*shape).copy() for key, shape in shapes.items()}
    for step in count():
        grads = {key: fixed(*shape, seed=1 + step % 2) for key, shape in shapes.items()}
        yield partial(adam.update, params, grads)


@case("ch05.two_layer_net:TwoLayerNet.gradient", calls=100)
def two_layer_gradient(nets):
    """Chapter 5: 100 digits, layers of 784, 50 and 10."""
    net, labels = nets.TwoLayerNet(784, 50, 10), np.eye(10)[randint(10, size=100)]
    while True:
        grads = yield partial(net.gradient, fixed(100, 784, dtype="f4"), labels)
        for key, grad in grads.items():
            net.params[key] -= 0.1 * grad


case = cases_of("numpy-ml")


@case("numpy_ml.neural_nets.layers.layers:LSTMCell.forward", calls=100)
def lstm_step(layers):
    """Our choice of a small model: batches of 32, 64 inputs, 128 units, 25 steps."""
    cell = layers.LSTMCell(128)
    while True:
        for inputs in fixed(25, 32, 64):
            yield partial(cell.forward, inputs)
        cell.flush_gradients()


@case("numpy_ml.gmm.gmm:GMM._M_step", calls=20)
def mixture_maximisation(gmm):
    """plots/gmm_plots.py: 150 points of the plane in 3 clusters."""
    points, model = blobs(150, 3), gmm.GMM(C=3)
    model._initialize_params(points)
    while True:
        model.parameters["Q"] = np.random.dirichlet(np.ones(3), len(points))
        yield partial(model._M_step, points)


@case("numpy_ml.hmm.hmm:MultinomialHMM._forward", calls=100)
def hmm_forward(hmm):
    """plots/hmm_plots.py: 2 states, 4 symbols, sequences of 30."""
    rows = np.random.dirichlet
    model = hmm.MultinomialHMM(rows(np.ones(2), 2), rows(np.ones(4), 2), rows(np.ones(2)))
    while True:
        yield partial(model._forward, randint(4, size=30))


@case("numpy_ml.utils.kernels:RBFKernel._kernel", calls=200, varying=True)
def rbf_kernel(kernels):
    """Our choice: a Gaussian process in 4 dimensions that grows from 100 to 300 points."""
    kernel, points = kernels.RBFKernel(), rand(300, 4)
    for size in count(100):
        yield partial(kernel._kernel, points[:size])


case = cases_of("picoGPT")


def linear(inputs, outputs):
    return {"w": fixed(inputs, outputs, dtype="f4", scale=0.02), "b": fixed(outputs, dtype="f4")}


# From the first attention on, the activations are float64 and the weights float32.
@case("gpt2:mha", calls=40, varying=True, checked=4)
def gpt_attention(gpt2):
    """One block of the 124M model, over the default 40 tokens after a prompt of 10."""
    for length in count(10):
        yield partial(gpt2.mha, fixed(50, 768)[:length], linear(768, 2304), linear(768, 768), 12)


@case("gpt2:ffn", calls=20, varying=True, checked=4)
def gpt_feed_forward(gpt2):
    """One block of the 124M model, at every other of the default 40 tokens after 10."""
    for length in count(10, 2):
        yield partial(gpt2.ffn, fixed(50, 768)[:length], linear(768, 3072), linear(3072, 768))


case = cases_of("llama3.np")


def weights(*shape, number):
    return [fixed(*shape, dtype="f4", scale=0.05, seed=seed) for seed in range(number)]


@case("llama3:Attention.__call__", calls=270, varying=True, checked=14)
def llama_attention(llama):
    """config.py: 6 layers of width 288 with 6 heads, and a cache that grows to 50 tokens."""
    layers = [llama.Attention(*weights(288, 288, number=4), llama.ModelArgs()) for _ in range(6)]
    cos, sin = llama.compute_cos_sin_cache(48, 256)
    for position in count(5):
        token, here = randn(1, 1, 288), slice(position, position + 1)
        for layer in layers:
            yield partial(layer, token, position, None, cos[here], sin[here])


@case("llama3:FeedForward.__call__", calls=150)
def llama_feed_forward(llama):
    """The 15M model: one token of width 288, widened to 768."""
    layer = llama.FeedForward(*weights(768, 288, number=2), *weights(288, 768, number=1))
    while True:
        yield partial(layer, randn(1, 1, 288))


case = cases_of("reinforcement-learning-an-introduction")
BANDITS = "chapter02.ten_armed_testbed"


@case(f"{BANDITS}:Bandit.act", calls=1000, checked=40)
def bandit_act(testbed):
    """One run of figure 2.4: 10 arms, 1,000 steps, upper confidence bounds."""
    bandit = testbed.Bandit(UCB_param=2, sample_averages=True)
    bandit.reset()
    while True:
        bandit.step((yield partial(bandit.act)))


@case(f"{BANDITS}:Bandit.step", calls=1000, checked=40)
def bandit_step(testbed):
    """One run of figure 2.5: 10 arms, 1,000 steps, gradient ascent with a baseline."""
    bandit = testbed.Bandit(gradient=True, gradient_baseline=True, true_reward=4)
    bandit.reset()
    while True:
        yield partial(bandit.step, bandit.act())


@case("chapter04.car_rental:expected_return", calls=441)
def car_rental(rental):
    """One sweep of figure 4.2 over its 21 by 21 states."""
    values, policy = 400 + 100 * rand(21, 21), np.zeros((21, 21), int)
    for i, j in np.ndindex(21, 21):
        values[i, j] = yield partial(rental.expected_return, [i, j], policy[i, j], values, True)
