"""A dozen more programs with loops, from other fields, on which the compiler is not tuned.

They were written before any was tried. Do not edit one to suit the compiler, or the compiler to
suit one: they show what a new program can expect.
"""

import math

import numpy as np
from workload_checks import Programs

PROGRAMS = Programs()
program = PROGRAMS.add


# Loops over single elements


@program("scalar", (10, 90, 2500), lambda rng, n: (100.0, 105.0, 0.03, 0.25, 1.5, n))
def american_put(spot, strike, rate, volatility, years, steps):
    dt = years / steps
    up = math.exp(volatility * math.sqrt(dt))
    p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
    discount = math.exp(-rate * dt)
    prices, values = np.empty(steps + 1), np.empty(steps + 1)
    for j in range(steps + 1):
        prices[j] = spot * up ** (2 * j - steps)
        values[j] = max(strike - prices[j], 0.0)
    for level in range(steps - 1, -1, -1):
        for j in range(level + 1):
            prices[j] *= up
            holding = discount * (p * values[j + 1] + (1 - p) * values[j])
            values[j] = max(holding, strike - prices[j])
    return values[0]


@program("scalar", (12, 40, 320), lambda rng, n: (rng.integers(0, 4, n, dtype=np.int8), 3))
def fold_rna(bases, shortest_loop):
    n = len(bases)
    pairs = np.zeros((n, n), np.int32)
    for span in range(shortest_loop + 1, n):
        for i in range(n - span):
            j = i + span
            best = max(pairs[i + 1, j], pairs[i, j - 1])
            if bases[i] + bases[j] == 3:
                best = max(best, pairs[i + 1, j - 1] + 1)
            for k in range(i + 1, j):
                best = max(best, pairs[i, k] + pairs[k + 1, j])
            pairs[i, j] = best
    return pairs[0, n - 1]


def weather(rng, n):
    rain = rng.exponential(6, n) * (rng.random(n) < 0.4)
    return rain, 6 + 11 * np.sin(np.arange(n) / 58) + rng.normal(0, 3, n), 150.0, 0.06


@program("scalar", (40, 4000, 500_000), weather)
def river_flow(rain, temperature, capacity, recession):
    flow = np.zeros(len(rain))
    snow, soil, groundwater = 0.0, capacity / 2, 0.0
    for day in range(len(rain)):
        if temperature[day] < 0:
            snow += rain[day]
            water = 0.0
        else:
            melt = min(snow, 3.0 * temperature[day])
            snow -= melt
            water = rain[day] + melt
        recharge = water * (soil / capacity) ** 2
        evaporation = max(0.0, 0.2 * temperature[day]) * soil / capacity
        soil = min(capacity, soil + water - recharge - evaporation)
        groundwater += recharge
        flow[day] = recession * groundwater
        groundwater -= flow[day]
    return flow


@program("scalar", (8, 50, 1000), lambda rng, n: (rng.integers(0, 256, (n, n + 9), np.uint8),))
def dither(image):
    height, width = image.shape
    grey = image.astype(np.float64)
    out = np.zeros((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            out[y, x] = 255 if grey[y, x] > 127 else 0
            error = grey[y, x] - out[y, x]
            if x + 1 < width:
                grey[y, x + 1] += error * 7 / 16
            if y + 1 < height:
                if x > 0:
                    grey[y + 1, x - 1] += error * 3 / 16
                grey[y + 1, x] += error * 5 / 16
                if x + 1 < width:
                    grey[y + 1, x + 1] += error / 16
    return out


def network(rng, n):
    starts = np.concatenate([[0], np.cumsum(rng.integers(2, 9, n))])
    return starts, rng.integers(0, n, starts[-1]), 0


@program("scalar", (30, 1500, 150_000), network)
def degrees_of_separation(starts, neighbours, source):
    distance = np.full(len(starts) - 1, -1)
    distance[source] = 0
    frontier = [source]
    while len(frontier) > 0:
        reached = []
        for node in frontier:
            for other in neighbours[starts[node] : starts[node + 1]]:
                if distance[other] < 0:
                    distance[other] = distance[node] + 1
                    reached.append(other)
        frontier = reached
    return distance


def log_posterior(location, data):
    total = -0.5 * (location / 10) ** 2
    for value in data:
        total -= math.log(1 + (value - location) ** 2)
    return total


@program("scalar", (20, 500, 50_000), lambda rng, n: (rng, 2 + rng.standard_cauchy(12), n))
def metropolis(rng, data, draws):
    chain = np.empty(draws)
    current, accepted = 0.0, 0
    density = log_posterior(current, data)
    for t in range(draws):
        proposal = current + rng.normal(0.0, 0.8)
        proposed = log_posterior(proposal, data)
        if math.log(rng.random()) < proposed - density:
            current, density = proposal, proposed
            accepted += 1
        chain[t] = current
    return chain, accepted / draws


@program("scalar", (40, 2000, 300_000), lambda rng, n: (rng, n, 0.3, 0.1))
def epidemic(rng, population, contact, recovery):
    susceptible, infected = population - 10, 10
    t, peak, peak_time = 0.0, infected, 0.0
    while infected > 0:
        infections = contact * susceptible * infected / population
        total = infections + recovery * infected
        t += rng.exponential(1 / total)
        if rng.random() * total < infections:
            susceptible -= 1
            infected += 1
        else:
            infected -= 1
        if infected > peak:
            peak, peak_time = infected, t
    return population - susceptible, peak, peak_time, t


def coastline(rng, n):
    angles, radii = np.linspace(0, 2 * np.pi, 60, endpoint=False), rng.uniform(0.5, 1, 60)
    return rng.uniform(-1, 1, (n, 2)), np.stack([radii * np.cos(angles), radii * np.sin(angles)], 1)


@program("scalar", (10, 150, 80_000), coastline, independent="p")
def inside_polygon(points, corners):
    inside = np.zeros(len(points), np.bool_)
    for p in range(len(points)):
        x, y = points[p, 0], points[p, 1]
        crossings = 0
        for k in range(len(corners)):
            x1, y1 = corners[k - 1, 0], corners[k - 1, 1]
            x2, y2 = corners[k, 0], corners[k, 1]
            if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1):
                crossings += 1
        inside[p] = crossings % 2 == 1
    return inside


def light_curve(rng, n):
    times = np.sort(rng.uniform(0, 100, n))
    return times, np.sin(1.7 * times) + rng.normal(0, 0.3, n), np.linspace(0.1, 5, n + 3)


@program("scalar", (10, 60, 700), light_curve, independent="f")
def periodogram(times, flux, frequencies):
    power = np.empty(len(frequencies))
    for f in range(len(frequencies)):
        yc = ys = cc = ss = cs = 0.0
        for k in range(len(times)):
            c, s = np.cos(frequencies[f] * times[k]), np.sin(frequencies[f] * times[k])
            yc += flux[k] * c
            ys += flux[k] * s
            cc += c * c
            ss += s * s
            cs += c * s
        power[f] = (ss * yc**2 + cc * ys**2 - 2 * cs * yc * ys) / (2 * (cc * ss - cs**2))
    return power


# Loops over small arrays


def scene(rng, n):
    centres = rng.uniform(-2, 2, (5, 3)) + np.array([0, 0, 6.0])
    return n, centres, rng.uniform(0.6, 1.3, 5), np.array([0.48, 0.6, -0.64])


@program("steps", (5, 20, 130), scene, independent="row")
def render_spheres(size, centres, radii, light):
    image = np.zeros((size, size))
    for row in range(size):
        for col in range(size):
            ray = np.array([col / size - 0.5, 0.5 - row / size, 1.0])
            ray /= np.linalg.norm(ray)
            nearest = np.inf
            for k in range(len(radii)):
                along = np.dot(ray, centres[k])
                gap = along**2 - np.dot(centres[k], centres[k]) + radii[k] ** 2
                if gap > 0 and along - np.sqrt(gap) < nearest:
                    nearest = along - np.sqrt(gap)
                    normal = (nearest * ray - centres[k]) / radii[k]
                    image[row, col] = 0.1 + max(np.dot(normal, light), 0.0)
    return image


def utterance(rng, n):
    moves, sounds = rng.dirichlet(np.ones(8), 8), rng.dirichlet(np.ones(20), 8)
    return rng.integers(0, 20, n), np.log(moves), np.log(sounds)


@program("steps", (10, 200, 15_000), utterance)
def viterbi(heard, log_moves, log_sounds):
    states = len(log_moves)
    came_from = np.zeros((len(heard), states), np.int64)
    score = log_sounds[:, heard[0]] - np.log(states)
    for t in range(1, len(heard)):
        new_score = np.empty(states)
        for state in range(states):
            candidates = score + log_moves[:, state]
            came_from[t, state] = np.argmax(candidates)
            new_score[state] = candidates.max() + log_sounds[state, heard[t]]
        score = new_score
    path = np.empty(len(heard), np.int64)
    path[-1] = np.argmax(score)
    for t in range(len(heard) - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path, score.max()


def examples(rng, n):
    features = rng.normal(size=(n, 24))
    return features, (features @ rng.normal(size=24) > rng.normal(size=n)).astype(float), 0.05, 3


@program("steps", (10, 200, 25_000), examples)
def logistic_descent(features, labels, rate, epochs):
    weights, bias = np.zeros(features.shape[1]), 0.0
    for epoch in range(epochs):
        step = rate / (1 + epoch)
        for x, label in zip(features, labels):
            error = 1 / (1 + np.exp(-(x @ weights + bias))) - label
            weights -= step * (error * x + 1e-4 * weights)
            bias -= step * error
    return weights, bias
