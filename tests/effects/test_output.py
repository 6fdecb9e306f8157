"""Text, printing, logging, warnings, clocks and formatted errors compile whole, and in order."""

import collections
import enum
import logging
import time
import types
import warnings

import numpy as np
import pytest
from anyshape import TraceError, jit
from effect_kit import agrees, attempt, ramp

TEMPLATE = "{:.2f} at {}"
TEXTS = [
    lambda x, n: f"{n:03d} of {len(x)}: {x.sum():.2f} {x[0]!r} {x}",
    lambda x, n: f"{x.max():{n}.1f} {{braces}}",
    lambda x, n: "%d and %.3f" % (n, x.mean()),  # noqa: UP031
    lambda x, n: "{} and {top}".format(n, top=x.max()),  # noqa: UP032
    lambda x, n: "step " + str(n) + ": " + repr(x[1]),
    lambda x, n: ", ".join([f"{x[0]}", "and", f"{n}"]),
    lambda x, n: f"{x.sum():.1f}".rjust(n).upper() + "{}",
    lambda x, n: ("%d and " + "%d") % (n, x.sum()),
    lambda x, n: TEMPLATE.format(x.sum(), n),
    lambda x, n: f"{type(x)} {float!r} {x.dtype} {x.sum():.{n}f}",
    lambda x, n: f"{x} {np.add(x, 1, out=x)} {(held := [n])} {held.append(2)}",
]


@pytest.mark.parametrize("text", TEXTS)
def test_text_of_traced_values_needs_no_plan_of_its_own(text):
    def scenario(jit):
        @jit
        def f(x, n):
            print(text(x, n), end="!\n")
            return text(x * 2, n)

        return [f(ramp(n, n), n + 3) for n in (2, 3, 5)]

    agrees(scenario)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: x.astype(f"f{n}"),
        lambda x, n: x * int(f"{n}{n}"),
        lambda x, n: x * len("-".join(f"{n + i}" for i in range(3))),
        lambda x, n: x * (f"{n}" in "345") + (f"{n}" < "5"),
        lambda x, n: x * {"w4": 1, "w8": 2}["w" + str(n)],
    ],
)
def test_text_that_python_needs_pins_its_values(use):
    def scenario(jit):
        f = jit(use)
        return [f(ramp(3), n) for n in (4, 8, 4)]

    agrees(scenario, traces=2)


def test_text_shows_an_array_as_it_was_when_it_was_made():
    def scenario(jit):
        @jit
        def f(x):
            before = f"{x}"
            x += 1
            print(before, x)

        return f(ramp(2)), f(ramp(3))

    agrees(scenario)


def test_a_log_record_has_the_users_line_and_follows_the_present_level(caplog):
    def scenario(jit):
        @jit
        def f(x):
            logging.getLogger(__name__).info("sum %s of %d", x.sum(), len(x))
            return x + 1

        logging.getLogger(__name__)
        caplog.clear()
        for n, level in (2, "INFO"), (3, "ERROR"), (4, "DEBUG"):
            with caplog.at_level(level, __name__):
                f(ramp(n))
        return [(r.getMessage(), r.pathname, r.lineno, r.funcName) for r in caplog.records]

    agrees(scenario)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_warnings_keep_their_order_and_their_stack_level(level):
    class Stale(UserWarning):
        pass

    def scenario(jit):
        def complain(x):
            warnings.warn(f"{len(x)} values", Stale, stacklevel=level)

        @jit
        def f(x):
            y = 1 / x
            complain(x)
            return y * 2

        with warnings.catch_warnings(record=True, action="always") as shown:
            f(ramp(3, 1))
            f(ramp(4))
        return [(w.category, str(w.message), w.filename, w.lineno) for w in shown]

    agrees(scenario)


def test_the_clock_is_read_on_every_call_and_in_order():
    @jit(strict=True)
    def f(x):
        start = time.perf_counter()
        y = np.exp(x)
        return start, time.perf_counter(), time.time_ns(), y + 1

    for _ in range(3):
        before = time.perf_counter()
        start, end, now, _ = f(ramp(3))
        assert before <= start <= end <= time.perf_counter()
        assert (type(start), type(now)) == (float, int)


def test_an_error_with_a_message_from_the_data():
    def scenario(jit):
        @jit
        def f(self, x):
            self.calls += 1
            if np.any(x < 0):
                count = int((x < 0).sum())
                raise ValueError(f"{count} of {len(x)} in call {self.calls}: {sorted(x.tolist())}")
            self.passed += 1
            return np.sqrt(x)

        state = types.SimpleNamespace(calls=0, passed=0)
        return [attempt(f, state, ramp(4, start)) for start in (0, -2, 1)], state

    agrees(scenario)


def test_a_message_that_cannot_be_made_is_no_error_until_it_is_due():
    def scenario(jit):
        @jit
        def f(x):
            if x[0] > 1:
                raise ValueError(f"{x[7]}")
            return x * 2

        return [attempt(f, ramp(3, start)) for start in (0, 2)]

    agrees(scenario)


def test_the_text_of_an_object_is_that_of_its_own_methods():
    def scenario(jit):
        class Layer:
            width = 3

            def __repr__(self):
                return f"Layer({self.width})"

        @jit
        def f(layer):
            print(layer, f"{layer} {layer!r}")
            return str(layer).lower()

        layer = Layer()
        first, layer.width = f(layer), 4
        return first, f(layer)

    agrees(scenario)


def test_the_address_of_an_object_is_not_guessed():
    class Layer:
        pass

    with pytest.raises(TraceError, match="`layer` is turned into text"):
        jit(lambda layer: print(layer), strict=True)(Layer())


def test_text_that_may_fail_is_made_in_its_turn():
    def scenario(jit):
        @jit
        def f(log, x):
            log.append("before")
            "%d" % x.sum(), f"{x.argmax() - 1:c}"  # noqa: UP031
            log.append("after")

        log, firsts = [], (0.0, np.inf, np.nan, 9.0)
        return [attempt(f, log, np.array([first, 1])) for first in firsts], log

    agrees(scenario)


def test_text_shows_the_callers_objects_as_they_were_when_it_was_made():
    mode, pair = enum.Enum("Mode", "FAST").FAST, collections.namedtuple("Pair", "x n")

    def scenario(jit):
        @jit
        def f(history, x):
            history.append(x.sum())
            text = f"{history} {mode} {pair(x, len(x))}"
            history.append(None)
            return text

        history = []
        return [f(history, ramp(n)) for n in (2, 3, 4)]

    agrees(scenario)


class Counted:
    """An object that notices each time that output uses it."""

    uses = 0

    def __repr__(self):
        self.uses += 1
        return f"used {self.uses} times"

    def write(self, text):
        self.uses += 1


def test_the_text_of_an_object_may_show_its_counter():
    def scenario(jit):
        @jit
        def f(counted):
            print(counted, f"{counted!r}", str(counted))

        counted = Counted()
        return [f(counted) for _ in range(4)], counted.uses

    agrees(scenario)


@pytest.mark.parametrize(
    "output", [lambda it: print([it]), lambda it: print({1: (it,)}), lambda it: print(1, file=it)]
)
def test_what_output_does_to_an_object_is_seen(output):
    def f(counted, x):
        output(counted)
        return x * counted.uses

    np.testing.assert_array_equal(jit(f)(Counted(), ramp(3)), f(Counted(), ramp(3)))


def test_adapters_and_tests_of_the_level(caplog):
    logger = logging.getLogger(__name__)
    adapter = logging.LoggerAdapter(logger, {"run": 7})

    def scenario(jit):
        @jit
        def f(x):
            if logger.isEnabledFor(logging.DEBUG):
                adapter.debug("sum %s", x.sum())
            logger.exception("size %d", len(x), extra={"run": x.max()})

        caplog.clear()
        for n, level in (2, "INFO"), (3, "DEBUG"), (4, "ERROR"):
            with caplog.at_level(level, __name__):
                f(ramp(n))
        return [(r.getMessage(), r.run, r.lineno, r.funcName) for r in caplog.records]

    agrees(scenario, traces=2)


def test_a_warning_that_is_given_as_an_instance():
    def scenario(jit):
        f = jit(lambda x: warnings.warn(RuntimeWarning(f"sum {x.sum()}"), stacklevel=1))
        with warnings.catch_warnings(record=True, action="always") as shown:
            f(ramp(3))
            f(ramp(4))
        return [(w.category, w.message.args, w.lineno) for w in shown]

    agrees(scenario)


class Refused(Exception):
    pass


@pytest.mark.parametrize("error", [ValueError, Refused])
def test_strict_gives_the_users_own_error_whatever_its_message_needs(error):
    @jit(strict=True)
    def f(log, x):
        log.append(len(x))
        if len(x) > 2:
            message = f"{x.sum()} of {x.tolist()}"
            raise error(message)

    log = []
    f(log, ramp(2))
    assert attempt(f, log, ramp(3)) == (error, "3.0 of [0.0, 1.0, 2.0]")
    assert log == [2, 3]


def test_a_log_call_that_is_switched_off_is_no_step_of_the_plan(caplog):
    logger = logging.getLogger(__name__)

    @jit(strict=True)
    def f(x):
        logger.debug(f"median {np.median(x)}")
        return x + 1

    with caplog.at_level("INFO", __name__):
        f(ramp(3))
        assert "debug" not in f.explain().split("steps:")[1]
    with caplog.at_level("DEBUG", __name__):
        f(ramp(4))
    assert caplog.messages == ["median 1.5"]


def test_a_key_may_be_made_from_a_counter():
    def scenario(jit):
        @jit
        def f(self, x):
            self.step += 1
            self.saved[f"step {self.step}"] = x * 2

        state = types.SimpleNamespace(step=0, saved={})
        return [f(state, ramp(n)) for n in (2, 3, 4)], state

    agrees(scenario)


def test_such_a_key_is_found_by_a_later_read():
    def scenario(jit):
        @jit
        def f(saved, own, n):
            saved[f"k{n}"] = own[f"k{n}"] = n
            return saved["k1"], own

        return [f({"k1": 0}, {}, n) for n in (1, 2)]

    agrees(scenario, traces=2)


def test_an_index_in_a_template_is_checked_even_if_the_text_is_not_used():
    def scenario(jit):
        f = jit(lambda x: ("{[1]}".format(x), x + 1)[1])  # noqa: UP032
        return [attempt(f, ramp(n)) for n in (3, 1)]

    agrees(scenario)
