"""How much a function may spend on tracing, so that `jit` never costs much more than it saves.

A function starts with an allowance, and each call earns it a share of what plain Python would have
spent on that call. A trace is begun only if the balance covers what it is likely to cost, and is
given up when the balance runs out. Amounts are nanoseconds as estimated from counts of operations
and elements. The clock is never read, so the same calls are compiled on every run.
"""

from __future__ import annotations

from typing import NamedTuple

from anyshape import _core

ALLOWANCE = 1_000_000_000
ONE_TRACE = 600_000_000
"""The most of the allowance that a single trace may take."""
RESERVE = 80_000_000
"""What is left of the allowance once traces keep turning out to be of no further use."""
MOST_SETBACKS = 2
"""After this many setbacks only `RESERVE` is left. A setback is a trace that is given up, or that
is made again for another value."""
FEW_PLANS = 8
"""Past this many, a new plan is a setback too if most plans have served just one call."""
SMALL_TRACE = 12_000_000
"""The reserve is for traces that cost no more than this. Larger ones must be earned."""
SHARE = 0.25
"""The part of a call's work that it earns."""
MOST = 2**60
"""Amounts are capped at this, so that sums of a few fit in 64 bits."""


class Bill(NamedTuple):
    """What one trace has cost, and what the traced call earns."""

    cost: int
    by_operations: int
    """The earnings that are the same at all sizes."""
    by_elements: int
    """The earnings that grow with the sizes of the arguments."""
    argument_elements: int
    needed: int = 0
    """If the trace was given up, the balance with which it is worth another try."""
    saving: int | None = None
    """What the plan saves at any size, which may be negative. `None` if it fuses no arrays."""


class Budget(_core.Account):
    """The policy for one function. Each call updates the balance in Rust, in `Account`."""

    def __init__(self) -> None:
        self.deposit(ALLOWANCE)
        self._unspent_allowance = ALLOWANCE
        self._setbacks = 0
        self._markup = 1
        self._furthest: Bill | None = None
        """Of the traces that have been given up in a row, the one that got furthest."""

    @property
    def available(self) -> int:
        """What the next trace may cost: all that has been earned, and a part of the allowance."""
        part = SMALL_TRACE if self._is_wary else ONE_TRACE
        return self.balance - max(self._unspent_allowance - part, 0)

    @property
    def _is_wary(self) -> bool:
        return self._setbacks >= MOST_SETBACKS

    def settle(self, bill: Bill, *, is_for_another_value: bool, unused_plans: int) -> None:
        """Pays for a trace, and sets the price of the next.

        `unused_plans` is the number of plans if most have served just one call, and else 0.
        """
        self.deposit(bill.by_elements - bill.cost)
        is_small, was_earned = bill.cost <= SMALL_TRACE, self._is_wary
        if is_small or not was_earned:
            self._unspent_allowance -= bill.cost
        # Doubling keeps all the traces that come to nothing cheaper, together, than the last.
        is_fruitless = bill.needed > 0 or (unused_plans > 0 and not is_small)
        self._markup = 2 * self._markup if is_fruitless and was_earned else 1
        self._setbacks += is_for_another_value or bill.needed > 0 or unused_plans > FEW_PLANS
        # One call that is too long says little of the next.
        is_an_outlier = bill.needed > 0 and self._furthest is None and self._unspent_allowance > 0
        if bill.needed and self._furthest and self._furthest.needed > bill.needed:
            bill = self._furthest
        self._furthest = bill if bill.needed else None
        if self._is_wary and self._unspent_allowance > RESERVE:
            self.deposit(RESERVE - self._unspent_allowance)
            self._unspent_allowance = RESERVE
        price = self._price(bill) if self._is_wary and not is_an_outlier else 0
        self._expect_calls_like(bill, price)

    def pay(self, cost: int) -> None:
        """Pays for work on a split, which says nothing of the price of the next whole trace."""
        self.deposit(-cost)
        self._unspent_allowance -= cost

    def _price(self, bill: Bill) -> int:
        price = min((bill.needed or bill.cost) * self._markup, MOST)
        return price if price <= SMALL_TRACE else price + max(self._unspent_allowance, 0)

    def _expect_calls_like(self, bill: Bill, price: int) -> None:
        """Lets calls with no plan earn as the billed one did, until the balance reaches `price`."""
        if bill.argument_elements:
            self.set_terms(price, bill.by_operations, bill.by_elements / bill.argument_elements)
        else:
            self.set_terms(price, bill.by_operations + bill.by_elements, 0.0)
