"""Step sizes, and the conditions that the paper's convergence theorems put on them (Assumptions 6 and 8)."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import Any

from dp.errors import InputError
from dp.numerics.exact import exact


@dataclass(frozen=True)
class Schedule:
    """A step size `size * (1 + k / delay) ** -power`, for the settings of the paper's learners.

    `k` counts updates in Algorithm 1, and episodes in Algorithm 2. A setting also takes the text "size,power,delay", or
    a size alone, which keeps the rest.

    Args:
        size: The first step.
        power: How fast steps shrink. The paper's conditions need it above 0.5 and at most 1.
        delay: The `k` at which they begin to.

    Raises:
        InputError: The size or the delay is not positive, or the power is negative.

    Examples:
        >>> import refcvar
        >>> refcvar.Schedule(0.5, 1, 100)(100)
        0.25
    """

    size: float
    power: float
    delay: float

    def __post_init__(self) -> None:
        if min(exact(self.size, "a step size"), exact(self.delay, "a delay")) <= 0 or exact(self.power, "a power") < 0:
            raise InputError(f"the schedule {self} needs a positive size and delay, and a power of 0 or more")

    def __call__(self, k: int) -> float:
        return float(self.size * (1 + k / self.delay) ** -self.power)

    def __str__(self) -> str:
        return ",".join(f"{number:.15g}" for number in astuple(self))

    def changed_to(self, given: Any, name: str) -> "Schedule":
        """The schedule that a setting asks for. A size alone, or a size and a power, keep the rest of this one."""
        if isinstance(given, Schedule):
            return given
        parts = given if isinstance(given, tuple | list) else str(given).split(",")
        if len(parts) > 3:
            raise InputError(f"{name} is {given!r}; give a size, or size,power,delay")
        return Schedule(*(float(exact(part, name)) for part in parts), *astuple(self)[len(parts) :])


def broken_conditions(fastest_first: Mapping[str, Schedule], perturbation: Schedule | None = None) -> list[str]:
    """Each condition that these power schedules break. `perturbation` is SPSA's Delta, which goes with `nu_step`."""
    broken = []
    for name, schedule in fastest_first.items():
        if schedule.power > 1:
            broken.append(f"sum of {name} = infinity needs a power of 1 at most, not {schedule.power:g}")
        if schedule.power <= 0.5:
            broken.append(f"sum of {name}^2 < infinity needs a power above 0.5, not {schedule.power:g}")
    for (fast_name, fast), (slow_name, slow) in pairwise(fastest_first.items()):
        if slow.power <= fast.power:
            broken.append(f"{slow_name} = o({fast_name}) needs a power above {fast.power:g}, not {slow.power:g}")
    if perturbation is not None:
        if perturbation.power <= 0:
            broken.append("perturbation -> 0 needs a power above 0")
        if exact(fastest_first["nu_step"].power) - exact(perturbation.power) <= 0.5:
            broken.append("sum of (nu_step / perturbation)^2 < infinity needs their powers to differ by over 0.5")
    return broken


def check_timescales(fastest_first: Mapping[str, Schedule], perturbation: Schedule | None = None) -> None:
    if broken := broken_conditions(fastest_first, perturbation):
        raise InputError(f"{broken[0]}; change it, or set allow_any_timescales to run without the guarantee")
