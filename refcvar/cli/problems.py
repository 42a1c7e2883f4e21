"""List the built-in problems and the learners."""

from argparse import ArgumentParser, Namespace

from refcvar.cli.options import add_json
from refcvar.cli.output import print_facts, print_json


def add_options(parser: ArgumentParser) -> None:
    add_json(parser)


def run(options: Namespace) -> int:
    from refcvar.experiments.goals import own_goals
    from refcvar.learners import ALGORITHMS
    from refcvar.problems import PROBLEMS, build

    models = {name: build(name) for name in PROBLEMS}
    summaries = {name: problem.summary for name, problem in PROBLEMS.items()}
    goals = {
        name: [goal.describe(model.constraint_sign) for goal in own_goals(model)] for name, model in models.items()
    }
    learners = {name: algorithm.summary for name, algorithm in ALGORITHMS.items()}
    if options.json:
        problems = {name: {"summary": summaries[name], "goals": goals[name]} for name in PROBLEMS}
        print_json({"problems": problems, "algorithms": learners})
        return 0
    print("Problems, each with its default goal and its chance goal\n")
    print_facts([(name, "\n  ".join([summaries[name], *goals[name]])) for name in PROBLEMS])
    print("\nLearners\n")
    print_facts(list(learners.items()))
    return 0
