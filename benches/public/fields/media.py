"""Signals, audio, images and graphics."""

from functools import partial
from importlib import import_module
from itertools import count

import numpy as np
from cases import cases_of
from numpy.random import rand, randint, randn

case = cases_of("python_speech_features")


@case("python_speech_features.base:mfcc", calls=50, varying=True)
def cepstrum(features):
    """Utterances of 1 to 6 seconds at the default 16 kHz. The project's sample has 4."""
    sound = (3000 * randn(96_000)).astype("i2")
    while True:
        yield partial(features.mfcc, sound[: randint(16_000, 96_000)])


@case("python_speech_features.base:delta", calls=100, varying=True)
def deltas(features):
    """The 13 coefficients of utterances of 1 to 6 seconds, with a window of 2."""
    while True:
        yield partial(features.delta, randn(randint(100, 600), 13), 2)


case = cases_of("padasip")
TAPS = np.array([2.0, 0.1, -4.0, 0.5])


@case("padasip.filters.base_filter:AdaptiveFilter.adapt", calls=2000)
def recursive_least_squares(_):
    """The 4 taps of the example in rls.py, one sample for each call."""
    adaptive = import_module("padasip").filters.FilterRLS(4, mu=0.99)
    while True:
        inputs = randn(4)
        yield partial(adaptive.adapt, inputs @ TAPS + 0.1 * randn(), inputs)


@case("padasip.filters.base_filter:AdaptiveFilter.run", calls=30, checked=4)
def least_mean_squares(_):
    """The example in nlms.py: 500 samples, 4 taps."""
    adaptive = import_module("padasip").filters.FilterNLMS(4, mu=0.1)
    while True:
        inputs = randn(500, 4)
        yield partial(adaptive.run, inputs @ TAPS + 0.1 * randn(500), inputs)


case = cases_of("sewar")


def with_noise(*shape):
    image = randint(20, 236, shape, dtype="u1")
    return image, image + randint(20, size=shape, dtype="u1")


@case("sewar.full_ref:uqi", calls=5, checked=2)
def quality_index(metrics):
    """The grey image of the project's tests: 512 by 512."""
    while True:
        yield partial(metrics.uqi, *with_noise(512, 512))


@case("sewar.full_ref:sam", calls=12, checked=2)
def spectral_angle(metrics):
    """The colour image of the project's tests: 512 by 512 by 3."""
    while True:
        yield partial(metrics.sam, *with_noise(512, 512, 3))


case = cases_of("seam-carving")


@case("seam_carving:backward_energy", calls=15, varying=True, checked=3)
def seam_energy(carving):
    """A photograph at the script's working width of 500, which loses a column for each call."""
    image = 255 * rand(333, 500, 3)
    for width in count(500, -1):
        yield partial(carving.backward_energy, image[:, :width].copy())


case = cases_of("perlin-numpy")


@case("perlin_numpy.perlin2d:generate_fractal_noise_2d", calls=4, checked=2)
def fractal_noise(perlin):
    """The README's 256 by 256, with 8 periods and 5 octaves."""
    while True:
        yield partial(perlin.generate_fractal_noise_2d, (256, 256), (8, 8), 5)


case = cases_of("Python-Raytracer")


@case("sightpy.camera:Camera.get_ray", calls=12, checked=3)
def camera_rays(cameras):
    """example1.py: 400 by 300 pixels."""
    vec3 = cameras.vec3
    camera = cameras.Camera(vec3(-1.1, 0.25, 0.7), vec3(0.0, 0.25, -3.0), 400, 300)
    while True:
        yield partial(camera.get_ray, vec3(1.0, 1.0, 1.0))


@case("sightpy.geometry.sphere:Sphere_Collider.intersect", calls=72, varying=True)
def sphere_hits(spheres):
    """example1.py: 120,000 rays from the camera, then ever fewer reflections."""
    vec3 = spheres.vec3
    collider = spheres.Sphere_Collider(0.6, assigned_primitive=None, center=vec3(-0.75, 0.1, -3.0))
    origins, directions = 0.1 * randn(3, 120_000), rand(3, 120_000) - [[0.5], [0.5], [1.5]]
    directions /= np.linalg.norm(directions, axis=0)
    while True:
        for rays in 120_000, *(randint(most // 2, most) for most in (60_000, 9000, 3000, 900, 200)):
            yield partial(collider.intersect, vec3(*origins[:, :rays]), vec3(*directions[:, :rays]))
