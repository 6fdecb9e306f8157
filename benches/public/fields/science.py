"""Physics, fluids, astronomy and chemistry."""

from functools import partial
from importlib import import_module

import numpy as np
from cases import cases_of
from numpy.random import rand, randint, randn

case = cases_of("nbody-python")


@case("nbody:getAcc", calls=400)
def gravity(nbody):
    """The script's own 100 bodies."""
    mass = np.full((100, 1), 0.2)
    while True:
        yield partial(nbody.getAcc, randn(100, 3), mass, 1.0, 0.1)


@case("nbody:getEnergy", calls=400)
def energy(nbody):
    """The script's own 100 bodies."""
    mass = np.full((100, 1), 0.2)
    while True:
        yield partial(nbody.getEnergy, randn(100, 3), randn(100, 3), mass, 1.0)


case = cases_of("finitevolume-python")


@case("finitevolume:getFlux", calls=150)
def flux(finitevolume):
    """The script's own grid of 128 by 128."""
    fields = [1 + rand(128, 128) for _ in range(8)]
    while True:
        yield partial(finitevolume.getFlux, *fields, 5 / 3)


@case("finitevolume:extrapolateInSpaceToFace", calls=500)
def faces(finitevolume):
    """The script's own grid of 128 by 128."""
    fields = [randn(128, 128) for _ in range(3)]
    while True:
        yield partial(finitevolume.extrapolateInSpaceToFace, *fields, 1 / 128)


case = cases_of("sph-python")


@case("sph:getAcc", calls=8, checked=4)
def star(sph):
    """The script's own 400 particles."""
    while True:
        yield partial(sph.getAcc, randn(400, 3), randn(400, 3), 0.005, 0.1, 0.1, 1, 2.01, 1)


case = cases_of("from-python-to-numpy")


@case("boid_numpy:Flock.run", calls=10, checked=3)
def boids(boid):
    """The script's own 500 birds."""
    flock = boid.Flock(500)
    while True:
        yield partial(flock.run)


@case("smoke_solver:vel_step", calls=12, checked=3)
def smoke(solver):
    """The grid of smoke_1.py: 128 by 128, in float32."""
    while True:
        # Each step gets new fields, because it multiplies any rounding that came before it.
        fields = [(rand(130, 130) - 0.5).astype("f4") * scale for scale in (1, 1, 0, 0)]
        yield partial(solver.vel_step, 128, *fields, 0.0, 0.1)


@case("gray_scott:update", calls=6, checked=3)
def reaction_diffusion(script):
    """The script's own grid of 256 by 256, which it keeps in globals. The image is a mock."""
    script.u[...], script.v[...] = 1 - 0.5 * rand(256, 256), 0.25 * rand(256, 256)
    while True:
        yield partial(script.update, 0)


@case("mandelbrot_numpy_2:mandelbrot", calls=2, checked=2)
def mandelbrot(script):
    """The 200 iterations of mandelbrot.py, on half its width and height: 500 by 416."""
    while True:
        yield partial(script.mandelbrot, -2.25, 0.75, -1.25, 1.25, 500, 416, 200)


case = cases_of("fdtd")


@case("fdtd.grid:Grid.step", calls=25)
def maxwell(grids):
    """The README's grid of 161 by 97, with an object, a source, a detector and four borders."""
    fdtd, grid = import_module("fdtd"), grids.Grid(shape=(25e-6, 15e-6, 1))
    grid[11:32, 30:84, 0] = fdtd.Object(permittivity=1.7**2)
    grid[7.5e-6:8.0e-6, 11.8e-6:13.0e-6, 0] = fdtd.LineSource(period=1550e-9 / 3e8)
    grid[12e-6, :, 0] = fdtd.LineDetector()
    for edge in slice(0, 10), slice(-10, None):
        grid[edge, :, :] = fdtd.PML()
        grid[:, edge, :] = fdtd.PML()
    while True:
        yield partial(grid.step)


case = cases_of("python-skyfield")


@case("skyfield.nutationlib:iau2000a", calls=60, varying=True)
def nutation(nutationlib):
    """Our choice: from 12 to 100 dates, as a search for risings and settings narrows."""
    while True:
        yield partial(nutationlib.iau2000a, 2460000 + 365 * rand(randint(12, 100)))


@case("skyfield.keplerlib:propagate", calls=6, checked=3)
def orbit(keplerlib):
    """Our choice: an asteroid's place on each day of a year."""
    while True:
        position, velocity = [2.5, 0, 0] + 0.1 * randn(3), [0, 0.011, 0] + 0.001 * randn(3)
        yield partial(keplerlib.propagate, position, velocity, 0.0, np.arange(1.0, 366), 2.959e-4)


case = cases_of("rmsd")


def conformations(atoms):
    first = 10 * randn(atoms, 3)
    return first, first @ np.linalg.qr(randn(3, 3)).Q + randn(atoms, 3)


@case("rmsd.calculate_rmsd:kabsch_rmsd", calls=500)
def kabsch(rmsd):
    """The protein of the project's tests: 1,064 atoms."""
    pairs = [conformations(1064) for _ in range(10)]
    while True:
        for pair in pairs:
            yield partial(rmsd.kabsch_rmsd, *pair, translate=True)


@case("rmsd.calculate_rmsd:quaternion_rmsd", calls=12, checked=4)
def quaternion(rmsd):
    """The protein of the project's tests: 1,064 atoms."""
    while True:
        yield partial(rmsd.quaternion_rmsd, *conformations(1064))
