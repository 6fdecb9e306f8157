"""Rules for covariances and fits."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import rule
from anyshape._ops.rules.vjp import Pullback, xp


def _scatter(m: Any, y: Any, rowvar: Any) -> tuple[Any, Any]:
    """The sums of products of the variables' deviations, and the number of observations."""
    blocks = [x if x.ndim == 2 and rowvar else xp.atleast_2d(x.T) for x in (m, y) if x is not None]
    rows = xp.concatenate(blocks)
    deviations = rows - rows.mean(1, keepdims=True)
    return deviations @ deviations.T, rows.shape[1]


@rule(np.cov)
def _cov(
    back: Pullback, m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None
) -> None:
    def cov(m: Any, y: Any) -> Any:
        scatter, count = _scatter(m, y, rowvar)
        return scatter / (count - (int(not bias) if ddof is None else ddof))

    back.through(cov, m, y)


@rule(np.corrcoef)
def _corrcoef(back: Pullback, x: Any, y: Any = None, rowvar: Any = True) -> None:
    def corrcoef(x: Any, y: Any) -> Any:
        scatter, _ = _scatter(x, y, rowvar)
        spreads = xp.sqrt(xp.diagonal(scatter))
        return scatter / spreads / spreads[:, None]

    back.through(corrcoef, x, y)
