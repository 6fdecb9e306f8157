"""Sampling, statistics and finance."""

from functools import partial
from importlib import import_module
from itertools import count

import numpy as np
from cases import cases_of
from numpy.random import rand, randn

case = cases_of("emcee")


def log_density(point, mean, covariance):
    offset = point - mean
    return -0.5 * offset @ np.linalg.solve(covariance, offset)


@case("emcee.moves.stretch:StretchMove.get_proposal", calls=2000)
def stretch(moves):
    """The quickstart: 32 walkers in 5 dimensions, moved half at a time."""
    move, stream = moves.StretchMove(), np.random.RandomState(0)
    while True:
        yield partial(move.get_proposal, randn(16, 5), [randn(16, 5)], stream)


@case("emcee.moves.red_blue:RedBlueMove.propose", calls=100)
def ensemble_step(_):
    """The quickstart: 32 walkers on a Gaussian in 5 dimensions, 100 steps of burn-in."""
    emcee = import_module("emcee")
    sampler = emcee.EnsembleSampler(32, 5, log_density, args=[rand(5), np.eye(5) + 0.1])
    model = import_module("emcee.model").Model(
        sampler.log_prob_fn, sampler.compute_log_prob, map, np.random.RandomState(0)
    )
    walkers, move = rand(32, 5), emcee.moves.StretchMove()
    state = emcee.State(walkers, log_prob=sampler.compute_log_prob(walkers)[0])
    while True:
        state, _ = yield partial(move.propose, model, state)


@case("emcee.autocorr:integrated_time", calls=12, varying=True, checked=3)
def autocorrelation(autocorr):
    """monitor.ipynb: the chain of 32 walkers in 5 dimensions, after every 100 steps."""
    chain = randn(1200, 32, 5).cumsum(axis=0)
    for length in count(100, 100):
        yield partial(autocorr.integrated_time, chain[:length], tol=0)


case = cases_of("empyrical")


def daily_returns(*shape):
    return 0.0003 + 0.01 * randn(*shape)


@case("empyrical.stats:max_drawdown", calls=1260, varying=True)
def drawdown(stats):
    """Our choice of a backtest: the returns so far, on each day of five years."""
    returns = daily_returns(1262)
    for day in count(2):
        yield partial(stats.max_drawdown, returns[:day])


@case("empyrical.stats:beta_aligned", calls=1260, varying=True)
def beta(stats):
    """Our choice of a backtest: the returns so far, on each day of five years."""
    returns, market = daily_returns(2, 1262)
    for day in count(2):
        yield partial(stats.beta_aligned, returns[:day], market[:day])


@case("empyrical.stats:sortino_ratio", calls=500)
def sortino(stats):
    """Our choice: ten years of daily returns, as a pandas Series."""
    pandas = import_module("pandas")
    days = pandas.date_range("2010-01-01", periods=2520)
    strategies = [pandas.Series(daily_returns(2520), days) for _ in range(10)]
    while True:
        for returns in strategies:
            yield partial(stats.sortino_ratio, returns)
