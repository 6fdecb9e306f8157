"""Signals, images and statistics."""

import numpy as np
from catalogue import workload

IMAGES = (16, 18), (200, 220), (1200, 1300)


@workload(lambda rng, m, n: (rng.random((m, n)), rng.random((5, 5))), *IMAGES)
def convolution_by_slices(image, kernel):
    height, width = kernel.shape
    padded = np.pad(image, ((height // 2,) * 2, (width // 2,) * 2), mode="reflect")
    result = np.zeros_like(image)
    for i in range(height):
        for j in range(width):
            result += kernel[i, j] * padded[i : i + image.shape[0], j : j + image.shape[1]]
    return result


@workload(lambda rng, m, n: (rng.random((m, n)).cumsum(0), 30.0), *IMAGES)
def hill_shade(elevation, cell, azimuth=315, altitude=45):
    north, east = np.gradient(elevation, cell)
    slope, aspect = np.arctan(np.hypot(east, north)), np.arctan2(-east, north)
    sun, bearing = np.radians(altitude), np.radians(azimuth)
    light = np.sin(sun) * np.cos(slope) + np.cos(sun) * np.sin(slope) * np.cos(bearing - aspect)
    return np.clip(255 * light, 0, 255)


@workload(lambda rng, m, n: (rng.random((m, n)), 20), *IMAGES)
def radial_profile(image, bins):
    y, x = np.indices(image.shape)
    radius = np.hypot(x - image.shape[1] / 2, y - image.shape[0] / 2)
    totals, edges = np.histogram(radius, bins, weights=image)
    counts, _ = np.histogram(radius, edges)
    return 0.5 * (edges[1:] + edges[:-1]), totals / np.maximum(counts, 1)


@workload(lambda rng, m, n: (rng.integers(0, 200, (m, n), dtype=np.uint8),), *IMAGES)
def equalise_histogram(image):
    counts = np.bincount(image.ravel(), minlength=256)
    share = counts.cumsum() / image.size
    return np.round(255 * share).astype(np.uint8)[image]


@workload(lambda rng, n, c: (rng.standard_normal((n, c)), 0.2), (30, 2), (300, 64), (1000, 2000))
def biquad_filter(samples, cutoff):
    k = np.tan(np.pi * cutoff / 2)
    gain = 1 / (1 + np.sqrt(2) * k + k**2)
    b0, a1, a2 = k**2 * gain, 2 * (k**2 - 1) * gain, (1 - np.sqrt(2) * k + k**2) * gain
    y = np.zeros_like(samples)
    for n in range(2, len(samples)):
        y[n] = (
            b0 * (samples[n] + 2 * samples[n - 1] + samples[n - 2]) - a1 * y[n - 1] - a2 * y[n - 2]
        )
    return y


@workload(lambda rng, n: (rng.standard_normal((n, 2)).cumsum(0), 0.1), (5,), (50,), (300,))
def kalman_tracker(fixes, dt):
    motion = np.eye(4) + dt * np.eye(4, k=2)
    sensor = np.eye(2, 4)
    state, spread = np.zeros(4), np.eye(4)
    track = []
    for fix in fixes:
        state = motion @ state
        spread = motion @ spread @ motion.T + 0.01 * np.eye(4)
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + 0.5 * np.eye(2))
        state = state + gain @ (fix - sensor @ state)
        spread = (np.eye(4) - gain @ sensor) @ spread
        track.append(state)
    return np.stack(track)


@workload(lambda rng, n: (rng.standard_normal(n), 1000.0), (512,), (65_536,), (2_097_152,))
def welch_spectrum(signal, rate, width=128):
    segments = signal[: len(signal) // width * width].reshape(-1, width)
    window = np.hanning(width)
    spectra = np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window)
    power = np.mean(np.abs(spectra) ** 2, axis=0) / (rate * np.sum(window**2))
    power[1:-1] *= 2
    return np.fft.rfftfreq(width, 1 / rate), 10 * np.log10(power)


@workload(lambda rng, n: (rng.standard_normal((n, 3)), 5), (40,), (5000,), (150_000,))
def k_means(points, k):
    centres = points[:k].copy()
    for _ in range(4):
        labels = np.argmin(np.linalg.norm(points[:, None] - centres, axis=2), axis=1)
        for j in range(k):
            centres[j] = points[labels == j].mean(axis=0)
    return centres, labels


def records(rng, years, stations):
    values = rng.standard_normal((years * 12, stations))
    values[rng.random(values.shape) < 0.02] = np.nan
    return (values,)


@workload(records, (8, 4), (40, 200), (100, 2500))
def climate_trends(monthly):
    by_year = monthly.reshape(-1, 12, monthly.shape[1])
    anomalies = (by_year - np.nanmean(by_year, axis=0)) / np.nanstd(by_year, axis=0)
    annual = np.nanmean(anomalies, axis=1)
    years = np.arange(len(annual)) - (len(annual) - 1) / 2
    trend = years @ np.nan_to_num(annual) / np.sum(years**2)
    return trend, np.percentile(trend, [5, 50, 95])


def chain(rng, n, states):
    rows = rng.dirichlet(np.ones(states), states)
    return np.log(rows), np.log(rng.random((n, states)))


@workload(chain, (10, 3), (100, 20), (300, 200))
def viterbi(log_transition, log_emission):
    steps, states = log_emission.shape
    came_from = np.zeros((steps, states), dtype=int)
    score = log_emission[0]
    for t in range(1, steps):
        candidates = score[:, None] + log_transition
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emission[t]
    path = np.zeros(steps, dtype=int)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


@workload(lambda rng, n: tuple(rng.standard_normal((2, n))), (6,), (20,), (45,))
def dynamic_time_warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1]


@workload(lambda rng, n: (rng.integers(0, 16, n), 16), (50,), (1000,), (5000,))
def tally_by_elements(labels, kinds):
    counts = np.zeros(kinds, dtype=int)
    for label in labels:
        counts[label] += 1
    return counts / len(labels)
