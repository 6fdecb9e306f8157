"""Adding `@jit` changes no answer. `run.py` runs each case with and without it, in a fork."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MAY_SPLIT = {
    "effects.untaken_branch_draws_nothing",
    "effects.unknown_call_reads_and_writes_an_array",
    "effects.callback_sees_and_changes_state_in_mid_function",
    "effects.unknown_call_returns_something_new_after_effects",
    "effects.context_manager_spans_an_unknown_call_and_swallows_an_error",
    "effects.try_except_else_finally_around_array_work",
    "effects.generator_runs_only_as_far_as_it_is_asked",
    "errors.errstate_raise_inside_the_function",
    "errors.own_checks_fire_on_later_calls",
    "idioms.broad_except_does_not_swallow_the_tracer",
    "idioms.except_clause_runs_only_on_a_later_call",
    "idioms.math_module_on_array_values",
    "runtime.another_thread_sees_plain_numpy_meanwhile",
    "side_effects.effect_before_an_untraceable_step_is_not_repeated",
}
"""The cases with a part that stays Python. Any other that says `compiles=True` must run whole."""


def failing(check, word):
    """Runs the cases with `word` in their names, and gives those that do not pass `check`."""
    options = ["--jit", "anyshape:jit", "--compiled-check", f"casekit:{check}"]
    run = subprocess.run(
        [sys.executable, HERE / "run.py", *options, "-k", word], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert " 0 skipped" in run.stdout
    return set(re.findall(r"^uncompiled (\S+)", run.stdout, re.MULTILINE))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="each case runs in a fork")
@pytest.mark.parametrize("topic", sorted(path.stem for path in HERE.glob("cases/*.py")))
def test_cases_agree_and_compile(topic):
    not_whole = failing("mostly_compiled", f"{topic}.")
    assert not_whole <= MAY_SPLIT
    if not_whole:
        assert failing("mostly_planned", f"{topic}.") == set()
