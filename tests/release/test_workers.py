"""Compiled functions and gradients in other processes."""

import copy
import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from anyshape import grad, jit

EXAMPLES = Path(__file__).parents[2] / "examples"

# Functions of `__main__` go by name under pickle, and by value under cloudpickle.
SCRIPT = """
import numpy as np
from anyshape import Float, checked, jit, value_and_grad

SCALE = np.float64(3)

@jit(strict=True)
def inner(x, power=2):
    return np.sin(x) ** power

@jit(strict=True)
@checked
def energy(x: Float[np.ndarray, "n"]):
    return (SCALE * inner(x)).sum()

slope = value_and_grad(energy)
inputs = [np.linspace(0, 1, n) for n in (7, 300_000, 400_001)]

def check(run):
    # The pool of threads has run before any worker starts.
    np.testing.assert_allclose(energy(inputs[1]), 3 * (np.sin(inputs[1]) ** 2).sum())
    assert list(run(energy)) == [energy(x) for x in inputs]
    for x, (_, gradient) in zip(inputs, run(slope), strict=True):
        np.testing.assert_allclose(gradient, 3 * np.sin(2 * x))

if __name__ == "__main__":
"""


@jit(strict=True)
def halved(x):
    return x / 2


class Model:
    @jit
    def predict(self, x):
        return x * 3


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_an_importable_function_comes_back_as_itself(dumps):
    assert pickle.loads(dumps(halved)) is halved
    assert pickle.loads(dumps(Model.predict)) is Model.predict
    assert pickle.loads(dumps(Model().predict))(np.ones(1)) == 3
    assert copy.deepcopy(halved) is halved


def test_a_closure_goes_by_value_with_its_options_and_without_its_plans():
    offset = np.arange(3.0)
    f = jit(lambda x, n: (x + offset).sum() ** n, static="n", strict=True)
    f(np.ones(3), 2)
    again, slope = pickle.loads(cloudpickle.dumps((f, grad(f))))
    assert again.stats().traces == 0
    assert [again(np.ones(3), n) for n in (1, 2)] == [6, 36]
    assert again.stats().traces == 2
    assert slope(np.ones(3), 2).tolist() == [12, 12, 12]


@pytest.mark.parametrize("method", ["spawn", *["fork"] * (sys.platform == "linux")])
def test_multiprocessing(run_python, method):
    body = f"""
    import multiprocessing
    def run(f):
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            return pool.map(f, inputs)
    check(run)
    """
    run_python(SCRIPT + body, ANYSHAPE_NUM_THREADS="3")


def test_joblib_workers_share_the_cores(run_python):
    body = """
    import anyshape, joblib
    parallel = joblib.Parallel(n_jobs=2, max_nbytes=None)
    check(lambda f: parallel(joblib.delayed(f)(x) for x in inputs))
    print(*parallel([joblib.delayed(anyshape.get_num_threads)()]), max(joblib.cpu_count() // 2, 1))
    """
    threads, share = run_python(SCRIPT + body).stdout.split()
    assert threads == share


def test_dask_workers_use_one_thread_each(run_python):
    body = """
    import anyshape, distributed
    options = dict(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with distributed.Client(n_workers=2, **options) as client:
        check(lambda f: client.gather(client.map(f, inputs)))
        print(client.submit(anyshape.get_num_threads).result())
    """
    assert run_python(SCRIPT + body).stdout == "1\n"


def test_the_dask_example(run_python):
    assert "match NumPy" in run_python((EXAMPLES / "dask_blocks.py").read_text()).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="sets the CPU affinity")
def test_the_thread_count_follows_affinity_in_a_forked_child_too(run_python):
    source = """
        import os, anyshape
        anyshape.get_num_threads()
        if not os.fork():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(anyshape.get_num_threads(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source, OMP_NUM_THREADS="").stdout == "1\n"
