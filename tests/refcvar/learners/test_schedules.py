import itertools
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from refcvar.learners import ALGORITHMS
from refcvar.learners.schedules import Schedule, broken_conditions

FASTEST_FIRST = {
    "pg": "theta_step",
    "pg-cvar": "nu_step theta_step lam_step",
    "pg-cc": "theta_step lam_step",
    "ac": "critic_step theta_step",
    "ac-cvar-spsa": "critic_step nu_step theta_step lam_step",
    "ac-cvar": "critic_step nu_step theta_step lam_step",
    "ac-var": "critic_step theta_step lam_step",
}
NEIGHBOURS = [(name, *pair) for name, order in FASTEST_FIRST.items() for pair in itertools.pairwise(order.split())]
POWERS = st.sampled_from([0, 0.05, 0.1, 0.2, 0.5, 0.55, 0.6, 0.7, 0.8, 1, 1.05])


def learn(algorithm, **settings):
    chance = refcvar.Chance in ALGORITHMS[algorithm].goals
    goal = refcvar.Chance(threshold=5, bound=0.05) if chance else refcvar.CVaR(confidence=0.8, bound=4)
    batch = {"batch": 10} if algorithm.startswith("pg") else {}
    return refcvar.learn(refcvar.load("two-arm"), goal, algorithm=algorithm, steps=50, **batch, **settings)


def test_the_table_above_has_every_learner_of_the_paper():
    assert set(FASTEST_FIRST) == {name for name, algorithm in ALGORITHMS.items() if algorithm.from_paper}


@pytest.mark.parametrize("algorithm", FASTEST_FIRST)
def test_the_default_schedules_meet_the_conditions(algorithm):
    settings = ALGORITHMS[algorithm].settings
    powers = [getattr(settings, name).power for name in FASTEST_FIRST[algorithm].split()]
    assert powers == sorted(set(powers)) and powers[0] > 0.5 and powers[-1] <= 1
    if algorithm == "ac-cvar-spsa":
        assert 0 < settings.perturbation.power < settings.nu_step.power - 0.5


@pytest.mark.parametrize(("algorithm", "fast", "slow"), NEIGHBOURS)
def test_swapped_timescales_are_refused_unless_asked_for(algorithm, fast, slow):
    defaults = ALGORITHMS[algorithm].settings
    swapped = {a: (getattr(defaults, a).size, getattr(defaults, b).power) for a, b in ((fast, slow), (slow, fast))}
    with pytest.raises(refcvar.InputError, match=rf"{slow} = o\({fast}\).*allow_any_timescales"):
        learn(algorithm, **swapped)
    assert learn(algorithm, allow_any_timescales=True, **swapped).settings["allow_any_timescales"]


@pytest.mark.parametrize("algorithm", FASTEST_FIRST)
def test_steps_that_shrink_too_slowly_or_too_fast_are_refused(algorithm):
    order = FASTEST_FIRST[algorithm].split()
    with pytest.raises(refcvar.InputError, match=rf"sum of {order[0]}\^2 < infinity"):
        learn(algorithm, **{order[0]: (0.01, 0.5)})
    with pytest.raises(refcvar.InputError, match=f"sum of {order[-1]} = infinity"):
        learn(algorithm, **{order[-1]: (0.01, 1.01)})
    assert learn(algorithm, **{order[-1]: (0.01, 1)}).steps > 0


@pytest.mark.parametrize(("power", "condition"), [(0, "perturbation -> 0"), (0.45, "nu_step / perturbation")])
def test_only_spsa_has_conditions_on_its_perturbation(power, condition):
    with pytest.raises(refcvar.InputError, match=condition):
        learn("ac-cvar-spsa", perturbation=(0.5, power))
    assert learn("ac-cvar", perturbation=(0.5, power)).steps > 0


@given(powers=st.lists(POWERS, min_size=3, max_size=3), perturbation=POWERS)
def test_just_the_conditions_that_fail_are_listed(powers, perturbation):
    schedules = {name: Schedule(1, p, 1) for name, p in zip(["critic_step", "nu_step", "b"], powers, strict=True)}
    fast, nu, slow, delta = (Fraction(str(power)) for power in (*powers, perturbation))
    # The sum of k^-p is finite just when p > 1.
    holds = [check for p in (fast, nu, slow) for check in (p <= 1, 2 * p > 1)]
    holds += [fast < nu, nu < slow, delta > 0, 2 * (nu - delta) > 1]
    assert len(broken_conditions(schedules, Schedule(1, perturbation, 1))) == holds.count(False)


def test_a_schedule_follows_its_formula():
    assert [Schedule(6, 0.5, 10)(k) for k in (0, 30, 80)] == approx([6, 3, 2])


@pytest.mark.parametrize("numbers", [(0, 0.6, 1), (-1, 0.6, 1), (1, 0.6, 0), (1, -0.1, 1)])
def test_a_schedule_that_cannot_be_followed_is_refused(numbers):
    with pytest.raises(refcvar.InputError, match="positive size and delay"):
        Schedule(*numbers)


def test_a_setting_changes_as_much_of_a_schedule_as_it_gives():
    default = Schedule(1, 0.6, 100)
    changed = [default.changed_to(text, "nu_step") for text in ("2", "2,0.7", "2,0.7,5")]
    assert changed == [Schedule(2, 0.6, 100), Schedule(2, 0.7, 100), Schedule(2, 0.7, 5)]
    with pytest.raises(refcvar.InputError, match="size,power,delay"):
        default.changed_to("2,0.7,5,1", "nu_step")
