"""Lists, dicts and functions, as code that configures itself uses them."""

import copy
import enum
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
from anyshape import jit
from test_gate import X, agrees, refusal
from trials import assert_same


def test_one_plan_serves_lists_of_numbers_of_other_lengths():
    def f(numbers):
        own = np.asarray(numbers)
        own[:1] = 0
        return own, np.array(numbers, np.float32), np.max(numbers) * X

    compiled = jit(f, strict=True)
    for numbers in ([1.0, 2], [3.0] * 100, [1, 2], [7], [[1.0], [2.0]], [(1.0, 2.0), (3.0, 4.0)]):
        assert_same(compiled(numbers), f(numbers), exact=True)
    assert compiled.stats().traces == 3


def test_a_long_captured_list_is_converted_whole():
    weights = [0.5] * 5000
    compiled = jit(lambda x: x[0] * np.array(weights), strict=True)
    assert compiled(np.ones(1)).sum() == 2500
    weights[7:] = [1.5] * 93
    assert compiled(np.ones(1)).sum() == 143
    assert compiled.stats().traces == 1


def test_a_list_of_any_length_has_one_plan():
    compiled = jit(lambda numbers: np.sum(numbers))
    assert [compiled([1] * length) for length in (101, 5000, 3)] == [101, 5000, 3]
    assert (compiled.stats().compiled_calls, compiled.stats().traces) == (3, 1)


@pytest.mark.parametrize(
    ("numbers", "error"),
    [([[1], [2, 3]], ValueError), ([300], OverflowError), ([2**70], OverflowError)],
)
def test_a_list_that_numpy_rejects_raises_its_error(numbers, error):
    compiled = jit(lambda numbers: np.array(numbers, np.uint8) + np.array(numbers))
    assert compiled([1]) == 2
    with pytest.raises(error):
        compiled(numbers)


def test_a_list_of_arrays_is_read_after_the_writes_to_them():
    @jit(strict=True)
    def f(x, rows):
        x += 1
        return np.array(rows)

    assert f(np.zeros(1), [[5.0]]) == 5
    row = np.zeros(1)
    assert f(row, [row]) == 1


def test_lists_are_joined_and_compared():
    def f(sizes):
        own = alias = [1]
        own += sizes
        return [2] + sizes, sizes + [3], sizes + sizes, alias, sizes == [4, 5], sizes != []  # noqa: RUF005

    agrees(f, [4, 5])


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_dicts_are_merged(kind):
    def f(given):
        own = alias = {"gain": 1.0, "bias": 2.0}
        merged = own | given, given | own, given | given, copy.copy(given)
        own |= given
        return merged, alias

    agrees(f, kind(bias=3.0, rate=4.0))


@pytest.mark.parametrize("kind", [dict, OrderedDict])
@pytest.mark.parametrize("keys", [(1, True), ((1, 2), (True, 2)), (((0, 1),), ((False, 1),))])
def test_equal_keys_of_another_type_are_told_apart(kind, keys):
    compiled = jit(lambda table: list(table), strict=True)
    for key in keys:
        assert repr(compiled(kind({key: 0.5}))) == repr([key])


@pytest.mark.parametrize("make", [lambda: defaultdict(int, a=2), lambda: Counter(a=2)])
def test_a_missing_entry_is_made_up_only_by_the_real_dict(make):
    agrees(lambda table: X * table["a"] + table.get("b", 1) + ("c" in table), make())
    ours, theirs = make(), make()
    assert jit(lambda table: table["b"])(ours) == theirs["b"]
    assert list(ours) == list(theirs)


def test_the_standard_library_holds_what_is_traced():
    def f(x, config):
        groups, history = defaultdict(float), deque(maxlen=len(x) // 3)
        for key in "aba":
            groups[key] += x
            history.append(copy.deepcopy(x) * groups[key])
        scaled = (lambda gain: gain * sys.float_info.epsilon)(**vars(config))
        return list(groups.values()), list(history), scaled

    agrees(f, X, types.SimpleNamespace(gain=2.0))


def relu(x):
    return np.maximum(x, 0)


def test_functions_are_compared():
    def f(act):
        slopes = {np.tanh: 1, relu: 2, np.sum: 3}
        return act is np.tanh, act == relu, act in (np.sin, np.sum), act != "relu", slopes.get(act)

    compiled = jit(f, strict=True)
    for act in (np.tanh, relu, np.sin, np.sum, lambda x: x):
        assert compiled(act) == f(act)


def test_functions_of_one_code_are_not_told_apart():
    first, second = (lambda: 1 for _ in range(2))
    assert "is compared" in refusal(lambda f, g: f == g, first, second)


def test_a_retrace_names_the_option_that_changed():
    mode = enum.Enum("Mode", "FAST EXACT")

    @jit(strict=True)
    def f(x, fold, how, n=2):
        return fold(x[: sum(range(n))]) if how == mode.FAST else x

    f(X, np.sum, mode.FAST), f(X, np.mean, mode.FAST), f(X, np.mean, mode.EXACT)
    assert "`fold` is `sum`, and it is `mean`" in f.explain()
    assert "`how` is `Mode.FAST`, and it is `Mode.EXACT`" in f.explain()
    assert "f_defaults_n == 2" in f.explain()


def test_a_view_at_unknown_strides_is_refused_with_its_line():
    text = refusal(lambda a: a[a[:, 0].argmax()].ravel(), np.eye(2))
    assert "a[:, 0].argmax()" in text
    assert "`.copy()`" in text
