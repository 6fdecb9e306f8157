"""Programs as scientists write them, with helpers, loops and all, and tuned for no compiler."""

import algebra  # noqa: F401
import analysis  # noqa: F401
import fields  # noqa: F401
import particles  # noqa: F401
from catalogue import WORKLOADS

__all__ = ["WORKLOADS"]
