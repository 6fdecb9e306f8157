"""The list of programs, each with arguments of three sizes."""

from types import SimpleNamespace

WORKLOADS = []


def workload(inputs, small, medium, large):
    """Registers a program whose arguments are `inputs(rng, *sizes)`."""
    sizes = {"small": small, "medium": medium, "large": large}

    def make_inputs(size, rng):
        return inputs(rng, *sizes[size])

    def register(fn):
        entry = SimpleNamespace(name=fn.__name__, fn=fn, make_inputs=make_inputs)
        WORKLOADS.append(entry)
        return fn

    return register
