"""Optimisation and evolutionary search."""

from functools import partial
from importlib import import_module

import numpy as np
from cases import cases_of
from numpy.random import randn


def sphere(point):
    return np.sum(point**2, axis=-1)


case = cases_of("pyswarms")


def flying_swarm(particles, dimensions):
    """The same swarm after each move, with its costs up to date."""
    options = {"c1": 0.5, "c2": 0.3, "w": 0.9}
    swarm = import_module("pyswarms.backend").create_swarm(particles, dimensions, options=options)
    swarm.pbest_cost = sphere(swarm.pbest_pos)
    while True:
        swarm.position = swarm.position + 0.01 * swarm.velocity[::-1] - 0.005
        swarm.current_cost = sphere(swarm.position)
        swarm.best_pos = swarm.position[swarm.current_cost.argmin()]
        yield swarm


@case("pyswarms.backend.operators:compute_velocity", calls=300)
def swarm_velocity(operators):
    """train_neural_network.ipynb: 100 particles in 163 dimensions."""
    handler = operators.VelocityHandler(strategy="unmodified")
    for swarm in flying_swarm(100, 163):
        swarm.velocity = yield partial(operators.compute_velocity, swarm, None, handler)


@case("pyswarms.backend.operators:compute_pbest", calls=500)
def personal_best(operators):
    """train_neural_network.ipynb: 100 particles in 163 dimensions."""
    for swarm in flying_swarm(100, 163):
        swarm.pbest_pos, swarm.pbest_cost = yield partial(operators.compute_pbest, swarm)


@case("pyswarms.backend.topology.ring:Ring.compute_gbest", calls=500)
def neighbourhood_best(ring):
    """The README's larger swarm: 50 particles in 2 dimensions, here with 3 neighbours."""
    topology = ring.Ring()
    for swarm in flying_swarm(50, 2):
        yield partial(topology.compute_gbest, swarm, p=2, k=3)


case = cases_of("scikit-opt")


@case("sko.PSO:PSO.update_V", calls=150)
def particle_velocity(pso):
    """demo_pso.py: 40 particles in 3 dimensions, 150 steps."""
    swarm = pso.PSO(sphere, n_dim=3, pop=40, lb=[0, -1, 0.5], ub=[1, 1, 1])
    while True:
        yield partial(swarm.update_V)
        swarm.update_X()


@case("sko.DE:DE.mutation", calls=800)
def differential_mutation(de):
    """demo_de.py: 50 members in 3 dimensions, 800 steps."""
    search = de.DE(sphere, n_dim=3, size_pop=50, lb=[0, 0, 0], ub=[5, 5, 5])
    while True:
        yield partial(search.mutation)
        search.X = search.crossover()


def genetic_search(ga):
    return ga.GA(sphere, n_dim=2, size_pop=50, lb=[-1, -1], ub=[1, 1], precision=1e-7)


@case("sko.GA:GA.crossover", calls=400)
def genetic_crossover(ga):
    """demo_ga.py: 50 members of 50 bits."""
    search = genetic_search(ga)
    while True:
        yield partial(search.crossover)


@case("sko.GA:GA.chrom2x", calls=800)
def genetic_decoding(ga):
    """demo_ga.py: 50 members of 50 bits, 800 steps."""
    search = genetic_search(ga)
    while True:
        yield partial(search.chrom2x, search.Chrom)
        search.mutation()


# The eigenvectors of a covariance near the identity turn on its last bits. Both programs keep
# rounding in the measured call from reaching the samples through them.
case = cases_of("cmaes")


def evolution_strategy(cma):
    search = cma.CMA(mean=3 * np.ones(40), sigma=2.0, seed=0)
    search._funhist_values[:] = 0  # It comes from `np.empty`, and the check reads all of it.
    return search


@case("cmaes._cma:CMA.ask", calls=1500, checked=35)
def cma_ask(cma):
    """ellipsoid_function.py: 40 dimensions, generations of 15."""
    search = evolution_strategy(cma)
    while True:
        points = []
        for _ in range(search.population_size):
            points.append((yield partial(search.ask)).round(4))
        search.tell([(point, sphere(point)) for point in points])


@case("cmaes._cma:CMA.tell", calls=150)
def cma_tell(cma):
    """ellipsoid_function.py: 40 dimensions, generations of 15."""
    search = evolution_strategy(cma)
    while True:
        search.ask()
        points = search.mean + search._sigma * randn(search.population_size, 40)
        yield partial(search.tell, [(point, sphere(point)) for point in points])
