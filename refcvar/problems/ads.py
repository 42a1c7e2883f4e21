"""A synthetic stand-in for the ad recommendation study of section 6.2, whose simulator is proprietary.

Every number here is made up. A takeover ad earns the most clicks, but a user who ignores one may leave for good.
"""

import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dp.goals import CVaR
from dp.model import Model
from dp.model.build import from_outcomes
from dp.numerics.arrays import Floats

FEATURES = 31
LEFT = "left"
ADS = ("brand", "discount", "story", "takeover")

# In per cent.
_SHARE = {"shopper": 40, "reader": 35, "browser": 25}
_FRESH_CLICK = {"shopper": (10, 25, 14, 70), "reader": (12, 12, 24, 66), "browser": (14, 22, 20, 62)}  # By ad.
_ATTENTION = (100, 90, 75)  # By fatigue.
_TAKEOVER_CHURN = {False: (15, 22, 30), True: (3, 6, 12)}  # When the ad is ignored, by `clicked` and fatigue.
_TIRING = {"discount": 10, "story": 10, "takeover": 100}  # When the ad is ignored.


class User(NamedTuple):
    """A hidden state. `clicked` says whether the user has ever clicked."""

    kind: str
    fatigue: int
    clicked: bool

    def __str__(self) -> str:
        return f"{'engaged' if self.clicked else 'new'} {self.kind} fatigue {self.fatigue}"


def ads() -> Model:
    """Fifteen ads for one user, with a reward of 1 a click. A state's observations are 31 features of the user."""
    users = [User(*traits) for traits in product(_SHARE, range(len(_ATTENTION)), (False, True))]
    rows = [row for user in users for ad in ADS for row in _responses(user, ad)]
    start = {User(kind, 0, False): Fraction(share, 100) for kind, share in _SHARE.items()}
    model = from_outcomes(rows, start=start, horizon=15, discount=0.98, objective="reward", name="ads")
    observations = np.array([_features(s) if isinstance(s, User) else np.zeros(FEATURES) for s in model.states])
    return dataclasses.replace(model, default_goal=CVaR(confidence=0.95, bound=0.6), observations=observations)


def _responses(user: User, ad: str) -> Iterator[tuple[Any, ...]]:
    """A click lowers fatigue by one. An ignored brand ad clears it, and any other may raise it."""
    click = Fraction(_FRESH_CLICK[user.kind][ADS.index(ad)] * _ATTENTION[user.fatigue], 100**2)
    churn = Fraction(_TAKEOVER_CHURN[user.clicked][user.fatigue] if ad == "takeover" else 0, 100)
    tiring = Fraction(_TIRING.get(ad, 0), 100)
    yield user, ad, User(user.kind, max(user.fatigue - 1, 0), True), click, 1
    yield user, ad, LEFT, (1 - click) * churn, 0
    stays = (1 - click) * (1 - churn)
    if ad == "brand":
        yield user, ad, user._replace(fatigue=0), stays, 0
    elif user.fatigue == len(_ATTENTION) - 1:
        yield user, ad, user, stays, 0
    else:
        yield user, ad, user._replace(fatigue=user.fatigue + 1), stays * tiring, 0
        yield user, ad, user, stays * (1 - tiring), 0


def _features(user: User) -> Floats:
    """Scores between 0 and 1, each a logistic function of its own blend of the hidden traits."""
    traits = np.array([*(user.kind == kind for kind in _SHARE), user.fatigue - 1, 2 * user.clicked - 1], float)
    # A quadratic residue scatters the weights over [-1, 1] without a random generator.
    index = np.arange(1, FEATURES * len(traits) + 1).reshape(FEATURES, -1)
    weights = (37 * index**2 + 11 * index) % 211 / 105 - 1
    return 1 / (1 + np.exp(-weights @ traits))
