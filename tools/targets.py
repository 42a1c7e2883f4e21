"""What the mutation run changes, and the quick tests that must notice."""

LEARNERS, TESTS = "refcvar/learners", "tests/refcvar/learners"
SOLVE, EVALUATE, LATTICE, BOUNDED = (f"tests/dp/test_{name}.py" for name in ("solve", "evaluate", "lattice", "bounded"))
BY_HAND = "tests/dp/test_bellman.py tests/dp/test_closed_forms.py tests/dp/test_sizes.py"
SEARCH, GRID = "tests/dp/test_search.py", "tests/dp/test_grid.py"
LISTS, DENSE = "tests/dp/test_lists.py", f"{LATTICE}::test_dense_and_sparse_evaluation_agree"
ANY_GOAL = f"{LISTS} tests/dp/test_master.py tests/dp/test_ties.py"
ENDLESS, EXACT = "closed_form[0.5", "not (lp or unit_of_cost)"
NEUTRAL = f"neutral or iteration or past_the or {ENDLESS}"
SMALL_LATTICE = f"{BY_HAND} {LATTICE} -k 'not test_lattice or lattice_optimum or hundreds or past_the'"
WALK = f"{BY_HAND} {EVALUATE} tests/refcvar/grading/test_end_probability.py -k 'not (attains or command)'"
POLICY_GRADIENT = (
    f"{TESTS}/test_policy_gradient.py {TESTS}/test_projections.py {TESTS}/test_drivers.py {TESTS}/test_schedules.py "
    f"{TESTS}/test_unbiasedness.py::test_the_policy_gradients_are_unbiased "
    "-k 'not ([ac or only_spsa or compiled_episodes or better_arm or average_to or draws_are or unit_interval)'"
)
ACTOR_CRITIC = (
    f"{TESTS}/test_actor_critic.py {TESTS}/test_unbiasedness.py "
    "-k 'not (never_ends or overflow or pg- or [pg or fixed_point or any_critic)'"
)

# These kernels rely on numba's records and integers. No target may be among them, or be called by them.
ALWAYS_COMPILED = ("refcvar.simulators", "dp.model", "dp.numerics.hashing", "dp.evaluate.counting")
# The tests of these targets are too slow unless the kernels are compiled.
SEARCHES = [f"dp/search/{name}.py" for name in ("master", "cutting", "rows", "levels", "ties", "safest", "optimum")]
BRACKETS = [f"dp/search/brackets/{name}.py" for name in ("stage", "realising", "mixing", "refinement")]
BRACKETS += [f"dp/methods/grid/{name}.py" for name in ("kernels", "layer", "backward", "start")]
BRACKETS += ["dp/evaluate/counting.py", "dp/evaluate/guarantee.py"]
NEED_COMPILER = {*SEARCHES, *BRACKETS, "dp/solve.py", "dp/programme.py"}
NEED_COMPILER |= {f"dp/methods/lattice/{name}.py" for name in ("method", "passes", "screen")}

# For each source file, the arguments of pytest.
TARGETS = {
    "dp/law.py": "tests/dp/test_law.py tests/dp/test_evaluate.py::test_a_small_spread_survives_a_large_mean",
    "dp/goals.py": f"tests/dp/test_goals.py {SOLVE} -k 'not (lp or brute_force or unit_of_cost)'",
    "proofs_check/checker.py": "tests/proofs_check/test_checker.py tests/proofs_check/test_checker_files.py",
    **{f"{LEARNERS}/{name}.py": POLICY_GRADIENT for name in ("policy_gradient", "risk")},
    **{f"{LEARNERS}/{name}.py": ACTOR_CRITIC for name in ("actor_critic", "augmented")},
    f"{LEARNERS}/projections.py": f"{TESTS}/test_projections.py {TESTS}/test_policy_gradient.py "
    "-k 'not (better_arm or huge_steps)'",
    f"{LEARNERS}/schedules.py": f"{TESTS}/test_schedules.py -k 'not ([ac or only_spsa)'",
    "dp/methods/unrolled.py": f"{BY_HAND} {SEARCH} {SOLVE} -k '{EXACT}'",
    "dp/unroll.py": f"{BY_HAND} {SOLVE} {EVALUATE} -k '{EXACT}'",
    "dp/lp.py": f"{BY_HAND} {SOLVE} -k 'lp and not attains or allowance'",
    "dp/methods/neutral.py": f"{BY_HAND} {SOLVE} {LATTICE} {BOUNDED} -k '{NEUTRAL}'",
    **{f"dp/evaluate/{name}.py": WALK for name in ("walk", "stepping")},
    "dp/evaluate/dense_step.py": f"{BY_HAND} {EVALUATE} {DENSE} -k 'not attains'",
    **dict.fromkeys([*SEARCHES, "dp/programme.py"], f"{BY_HAND} {SEARCH} {ANY_GOAL}"),
    "dp/terms.py": f"{BY_HAND} {SEARCH} {LISTS} tests/dp/test_goals.py",
    "dp/solve.py": f"{BY_HAND} {SOLVE} {LATTICE} {BOUNDED} -k 'not (unit_of_cost or agree or too_many)'",
    "dp/methods/lattice/layout.py": SMALL_LATTICE,
    "dp/methods/lattice/kernels.py": SMALL_LATTICE,
    "dp/methods/lattice/policy.py": SMALL_LATTICE,
    **{f"dp/methods/lattice/{name}.py": f"{BY_HAND} {LATTICE}" for name in ("method", "passes", "screen")},
    **dict.fromkeys(BRACKETS, f"{GRID} {BOUNDED} -k 'not too_many'"),
}

# Mistakes that are easy to make in this subject, as (file, name, old, new). They are part of every sample.
NAMED = [
    (f"{LEARNERS}/policy_gradient.py", "a dropped 1 / (1 - alpha)",
     "penalty(risk, total, nu) / risk.tail", "penalty(risk, total, nu)"),
    ("dp/law.py", "> for >= at an atom", "numerators >= 0", "numerators > 0"),
    (f"{LEARNERS}/augmented.py", "a budget not divided by gamma",
     "(s0 - path.spent[k]) / path.weight[k]", "s0 - path.spent[k]"),
    (f"{LEARNERS}/actor_critic.py", "a terminal penalty paid twice",
     "return path.cost[k] +", "return path.cost[k] + (path.row[k + 1] < 0) * value(agent, path, k + 1, s0) +"),
    (f"{LEARNERS}/policy_gradient.py", "swapped timescales",
     "run.rates(k)", "run.rates(k)._replace(lam=run.rates(k).theta, theta=run.rates(k).lam)"),
    ("dp/methods/grid/layer.py", "a lower end without the kink", " + max(kink, 0.0) / 4", ""),
    ("dp/methods/grid/kernels.py", "a lower end without the later doubts",
     "doubt = multiply_add(spread(p), load(later.planes, source + scratch.reads[read, 2]), doubt)", "pass"),
    ("dp/evaluate/counting.py", "an upper end without the count's error", "spent - added, base", "0.0, base"),
]  # fmt: skip
