"""The same answer beside signals, debuggers, mocks and caches, and no crash at exit."""

import ctypes
import dis
import functools
import gc
import io
import math
import pdb
import signal
import sys
import threading
import types
import weakref
from unittest import mock

import numpy as np
import pytest
from anyshape import TraceError, jit
from anyshape._tracer import recording as run
from anyshape._tracer.sandbox import scan

needs_posix = pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs signals and fork")
X = np.arange(1.0, 5.0)


class Timeout(Exception):
    pass


def during_a_trace(monkeypatch, action):
    """Has `action` run in the middle of the next trace."""
    finish, actions = run._finish, [action]

    def interrupted(*args):
        while actions:
            actions.pop()()
        return finish(*args)

    monkeypatch.setattr(run, "_finish", interrupted)


@needs_posix
@pytest.mark.parametrize("kind", [Timeout, TimeoutError, RuntimeError, TypeError, ValueError])
@pytest.mark.parametrize("names_its_parameters", [True, False])
def test_a_signal_handlers_exception_reaches_the_caller(kind, names_its_parameters, monkeypatch):
    def handler(number, frame):
        raise kind

    compiled = jit(lambda x: x + 1)
    during_a_trace(monkeypatch, lambda: signal.raise_signal(signal.SIGUSR1))
    old = signal.signal(
        signal.SIGUSR1, handler if names_its_parameters else lambda *_: handler(0, 0)
    )
    try:
        with pytest.raises(kind):
            compiled(X)
    finally:
        signal.signal(signal.SIGUSR1, old)
    assert compiled(X).tolist() == [2, 3, 4, 5]
    assert (compiled.stats().compiled_calls, compiled.stats().eager_calls) == (1, 0)


@needs_posix
@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial])
def test_so_does_that_of_a_handler_which_drops_its_arguments(wrap, monkeypatch):
    def handler(number, frame):
        del number, frame
        raise RuntimeError("late")

    during_a_trace(monkeypatch, lambda: signal.raise_signal(signal.SIGUSR1))
    old = signal.signal(signal.SIGUSR1, wrap(handler))
    try:
        with pytest.raises(RuntimeError, match="late"):
            jit(lambda x: x + 1)(X)
    finally:
        signal.signal(signal.SIGUSR1, old)


@pytest.mark.parametrize("kind", [Timeout, TimeoutError])
def test_an_exception_sent_by_another_thread_reaches_the_caller(kind, monkeypatch):
    def send():
        thread = ctypes.c_ulong(threading.get_ident())
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(kind))

    compiled = jit(lambda x: x + 1)
    during_a_trace(monkeypatch, send)
    with pytest.raises(kind):
        compiled(X)
    compiled(X)
    assert compiled.stats().compiled_calls == 1


def scaled(x, count, options):
    y = x[:count] * options.factor
    return y + y.sum().item()


@pytest.mark.parametrize(
    ("install", "installed"), [(sys.settrace, sys.gettrace), (sys.setprofile, sys.getprofile)]
)
def test_a_tool_that_looks_at_variables_changes_nothing(install, installed):
    shown = []

    def look(frame, event, argument):
        for value in list(frame.f_locals.values()) * (frame.f_code is scaled.__code__):
            shown.append(f"{value!r} {value}")
            for probe in (lambda v: v.nonsense, lambda v: bool(v == "text")):
                if not isinstance(value, int) and "int" not in shown[-1]:
                    with pytest.raises(Exception):  # noqa: B017
                        probe(value) or 1 / 0
        return look

    compiled, options, old = jit(scaled, strict=True), types.SimpleNamespace(factor=2), installed()
    install(look)
    try:
        got = compiled(X, 2, options)
        assert installed() is look
    finally:
        install(old)
    assert got.tolist() == [8, 10]
    assert "<an array, traced> <an array, traced>" in shown
    assert compiled(X, 3, options).tolist() == [14, 16, 18]
    assert compiled.stats().traces == 1


def test_quitting_a_debugger_in_a_trace_quits_the_call():
    output = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("continue\np x\nquit\n"), stdout=output, readrc=False)
    debugger.use_rawinput, debugger.nosigint = False, True
    debugger.set_break(debugger.canonic(__file__), scaled.__code__.co_firstlineno + 2)
    compiled, options, old = jit(scaled), types.SimpleNamespace(factor=2), sys.gettrace()
    try:
        assert debugger.runcall(lambda: compiled(X, 2, options)) is None
    finally:
        debugger.clear_all_breaks()
        sys.settrace(old)
    assert "<an array, traced>" in output.getvalue()
    assert compiled.stats().eager_calls == compiled.stats().split_calls == 0


class Sample:
    def __init__(self):
        self.values = X.copy()

    @functools.cached_property
    def total(self):
        return self.values.sum()


def shares(sample):
    sample.values *= 10
    return sample.values / sample.total


def test_a_guard_does_not_compute_a_cached_property():
    compiled, warm = jit(shares), Sample()
    compiled(warm), compiled(warm)
    assert compiled.stats().compiled_calls == 1
    assert compiled(Sample()).tolist() == shares(Sample()).tolist()


@pytest.mark.parametrize("read", [lambda owner: owner.scale, lambda owner: type(owner).scale])
def test_a_guard_does_not_call_a_property_that_was_patched_in(read):
    class Settings:
        scale = 2.0

    compiled = jit(lambda x, owner: x * read(owner))
    assert compiled(X, Settings())[0] == 2 and compiled.stats().compiled_calls == 1
    getter = mock.Mock(return_value=3.0)

    class Computed:
        def __get__(self, instance, owner):
            return getter()

    with mock.patch.object(Settings, "scale", Computed()):
        assert compiled(X, Settings())[0] == 3
    assert getter.call_count == 1


def test_mocks_in_force_when_the_tracer_is_loaded(run_python):
    run_python(
        """
        import math
        from unittest import mock
        import numpy as np
        from anyshape import jit

        def f(x):
            return np.sum(x), np.linalg.norm(x), math.sqrt(len(x)), np.exp(x)[0], x.cumsum()[-1]

        x = np.array([0.0, 3.0, 0.0, 4.0])
        with (
            mock.patch("numpy.sum", lambda x: 42.0),
            mock.patch("numpy.linalg.norm", return_value=43.0) as norm,
            mock.patch("math.sqrt", math.floor),
            mock.patch("numpy.exp", np.sin),
            mock.patch("numpy.cumsum", side_effect=AssertionError),
        ):
            compiled, method = jit(f), jit(lambda x: x.cumsum(), strict=True)
            assert compiled(x) == (42, 43, 4, 0, 7) and norm.call_count == 1
            assert method(x)[-1] == 7
        assert compiled(x) == (7, 5, 2, 1, 7)
        assert compiled.stats().compiled_calls == 1
        """
    )


@pytest.mark.parametrize("target", ["numpy.sum", "math.sqrt"])
def test_a_mock_that_comes_later_is_called(target):
    compiled = jit(lambda x: np.sum(x) + math.sqrt(len(x)))
    assert compiled(X) == 12
    with mock.patch(target, return_value=0.0) as replacement:
        assert compiled(X) == {"numpy.sum": 2, "math.sqrt": 10}[target]
    assert replacement.call_count == 1
    assert compiled(X) == 12 and compiled.stats().compiled_calls == 2


def test_a_plan_does_not_keep_its_module_alive():
    namespace = {"np": np, "jit": jit, "weights": X.copy()}
    source = """
class Negative(ValueError):
    def hint(self): ...

@jit(strict=True)
def score(x):
    if np.any(x < 0):
        raise Negative("negative")
    return x @ weights
"""
    exec(source, namespace)
    assert namespace["score"](X) == 30
    namespace["state"] = namespace["score"].state()
    namespace["graphs"] = [plan.graph for plan in namespace["state"].execution_plans.values()]
    weights = weakref.ref(namespace["weights"])
    del namespace
    gc.collect()
    assert weights() is None


def test_builtins_of_generator_expressions_compile():
    def f(x):
        sizes = tuple(n + 1 for n in x.shape)
        return np.ones(sizes), any(n > 2 for n in sizes), all(n > 9 for n in sizes)

    ones, *tests = jit(f, strict=True)(X)
    assert (ones.shape, tests) == ((5,), [True, False])


def test_an_instruction_that_is_not_listed_is_refused(monkeypatch):
    assert "UNARY_INVERT" in dis.opmap
    for listed in "_ALLOWED", "_UNREMARKABLE":
        monkeypatch.setattr(scan, listed, getattr(scan, listed) - {"UNARY_INVERT"})
    with pytest.raises(TraceError, match="the instruction UNARY_INVERT"):
        jit(lambda x: ~x, strict=True)(np.ones(2, bool))


BUSY_DAEMONS = {
    "host calls": "jit(lambda x: np.sort(np.sin(x)))",
    "plain Python": "jit(lambda x: time.sleep(0.001))",
    "a contract": "checked(annotated)",
    "tracing": "lambda x: jit(lambda x: np.cbrt(x) + 1)(x)",
    "warnings": "jit(lambda x: x / 0)",
    "names": "lambda x: named(x, 'time') * x",
}


@pytest.mark.parametrize("work", BUSY_DAEMONS.values(), ids=BUSY_DAEMONS)
def test_a_process_exits_while_daemon_threads_are_in_calls(work, run_python):
    run_python(
        f"""
        import threading, time, warnings
        import numpy as np
        from anyshape import Float, checked, jit, named

        def annotated(x: Float[np.ndarray, "n"]):
            time.sleep(0.001)

        def serve():
            while True:
                work(x)

        class SlowToDie:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        warnings.simplefilter("ignore")
        work, x = {work}, np.linspace(0, 9, 20_000)
        work(x)
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.05)
        time.keeps_shutdown_going = SlowToDie()
        """
    )


@pytest.mark.parametrize("decorator", ["jit", "checked", "jit(static='depth')"])
def test_deep_recursion_raises_at_worst(decorator, run_python):
    run_python(
        f"""
        import contextlib, sys, threading
        import numpy as np
        from anyshape import Float, checked, jit

        @{decorator}
        def descend(x: Float[np.ndarray, "n"], depth: int):
            return descend(x, depth - 1) if depth else x

        def run(depth):
            with contextlib.suppress(RecursionError):
                descend(np.ones(1), depth)
            done.append(descend(np.ones(1), 3))

        done = []
        sys.setrecursionlimit(1_000_000)
        run(100_000)
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=run, args=(5000,))
        thread.start(), thread.join()
        assert len(done) == 2
        """
    )


@needs_posix
@pytest.mark.parametrize("loader", ["jit(abs)", "named(np.ones(1), 'n').sum()"])
def test_a_child_that_is_forked_while_the_tracer_loads_can_compile(run_python, loader):
    run_python(
        """
        import os, signal, sys, threading, time, warnings
        import numpy as np
        from anyshape import jit, named

        class Slow:
            def find_spec(self, name, path, target):
                if name == "anyshape._tracer.sandbox.guards":
                    has_begun.set()
                    time.sleep(0.2)

        warnings.simplefilter("ignore")
        has_begun = threading.Event()
        sys.meta_path.insert(0, Slow())
        threading.Thread(target=lambda: eval(os.environ["LOADER"])).start()
        assert has_begun.wait(30)
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(int(jit(lambda x: x * 2, strict=True)(np.ones(1))[0]))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        """,
        LOADER=loader,
    )


def test_calls_work_during_shutdown(run_python):
    done = run_python(
        """
        import numpy as np
        from anyshape import grad, jit

        class Recorder:
            def __init__(self):
                self.functions = [jit(lambda x: x * 2), grad(lambda x: (x * x).sum())]
                self.x, self.jit = np.ones(1), jit
                self.functions[1](self.x)

            def __del__(self):
                for f in [*self.functions, self.jit(lambda x: x + x)]:
                    print(f(self.x).tolist())

        recorder = Recorder()
        """
    )
    assert done.stdout.split() == ["[2.0]"] * 3, done.stderr


def test_a_first_call_imports_nothing(run_python):
    run_python(
        """
        import sys
        import numpy as np
        from anyshape import jit

        compiled, loaded = jit(lambda x: np.exp(x).sum(), strict=True), set(sys.modules)
        compiled(np.ones(3))
        assert set(sys.modules) == loaded, set(sys.modules) - loaded
        """
    )
