"""What a critic would give if it had one of the classic bugs."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats
from dp.terms import PenaltyTerm
from dp.values.means import Means
from refcvar.grading.critics.values import Values

SIGN = "the sign is flipped"
TO_THE_START = "it is discounted to step 0, not to its own step"


def mistaken_means(
    values: Values, exact: Floats, step: np.ndarray, *, every_action: bool
) -> Iterator[tuple[str, Floats]]:
    """Rows of figures like `exact`, the cheapest first. One that is NaN says nothing."""
    own = values._means
    discount, terms = own.discount, own.terms
    yield SIGN, -exact
    yield TO_THE_START, exact * discount ** step[:, None]
    yield "it includes the Lagrangian's constant, which V leaves out", exact + values.constant

    def variant(*, later: int = 0, means: Means | None = None) -> Callable[[], Floats]:
        return lambda: values._where_it_goes(means, every_action=every_action, later=later)

    variants = {}
    if own.has_penalty:
        running = [one for one in terms if not isinstance(one.term, PenaltyTerm)]
        untailed = [one._replace(price=one.price * float(one.term.tail)) for one in terms]
        variants["the terminal penalty is missing"] = variant(means=Means(own.model, own.policy, running, own.limit))
        if untailed != terms:
            means = Means(own.model, own.policy, untailed, own.limit)
            variants["the terminal penalty lacks its 1 / (1 - confidence)"] = variant(means=means)
    if discount < 1 and not own.model.endless:
        variants["the discount is missing"] = variant(means=Means(own.model, own.policy, terms, own.limit, 1.0))
    if own.model.horizon:
        variants["it is off by one step: it gives the values of step + 1"] = variant(later=1)
        variants["it is off by one step: it gives the values of step - 1"] = variant(later=-1)
    for name, figures in variants.items():
        with contextlib.suppress(InputError):  # The policy need not be defined where a bug would take it.
            yield name, figures()
