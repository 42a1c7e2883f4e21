"""A picture of any policy, on any model."""

import textwrap
from pathlib import Path
from typing import cast, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.errors import InputError
from dp.model import Model
from dp.numerics.exact import whole
from dp.relabel import tracked
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.problems.choice_map import Across, choice_map
from refcvar.report import choices
from refcvar.report.style import NOTE, PAGE, drawable, new_figure, styled
from refcvar.report.writing import write_picture

STATES, _COLUMNS = 30, 64


def plot_policy(
    model: Model, policy: PolicyLike, *, step: int | None = None, by: Across = "spent", states: int = STATES,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """Draw what a policy plays wherever it goes: a row for each state, and what it has spent across.

    Each bar is split among the actions by their shares of the decisions made there, and is taller where the policy is
    more often, on a log scale. A dot marks a random choice, in which no action has over 99%. A split bar with no dot
    pools several steps or budgets at which the policy plays differently. Shares are exact where the policy's situations
    are few enough to list, and are otherwise estimated by sampling, as the title then says. Discounting for ever
    discounts the visits too.

    Args:
        model: The model to play on.
        policy: Any policy that `grade` takes, other than an `Agent`.
        step: The one step to show, counted from 0. By default the first 1,000 are pooled.
        by: What goes across: "spent", the total that the policy tracks, or "step".
        states: How many states to show at most. They are the most visited, and the title says what share they hold.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If the policy does not fit the model or makes no decision at `step`, or an option is invalid.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> ax = refcvar.plot_policy(model, refcvar.solve(model).policy)
        >>> [label.get_text() for label in ax.get_legend().get_texts()]
        ['safe', 'risky', 'randomises']
    """
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}; call plot_policy(model, policy) with a Model")
    if by not in get_args(Across):
        raise InputError(f"by is {by!r}; give 'spent' or 'step'")
    step = None if step is None else whole(step, "step", least=0)
    with styled(ax):
        return _draw(model, policy, step, by, whole(states, "states"), ax, shown=True)


def write_policy_plot(model: Model, policy: PolicyLike, file: str, step: int | None = None) -> None:
    def draw(subject: Model) -> Figure:
        return cast(Figure, _draw(subject, policy, step, "spent", STATES, None).figure)

    write_picture(draw, model, Path(file))


def _draw(
    model: Model, given: PolicyLike, step: int | None, by: Across, states: int, ax: Axes | None, *, shown: bool = False
) -> Axes:
    policy = as_policy(model, given)
    found = choice_map(model, policy, states, _COLUMNS, step, by)
    if ax is None:
        figure = new_figure(PAGE, 1.4 + 0.14 * max(len(np.unique(found.plays.state)), 4), shown=shown)
        figure.supxlabel(choices.BARS, color=NOTE)
        ax = figure.subplots()
    colours = choices.action_colours([found])
    choices.paint(ax, model, found, colours, _spent_name(tracked(policy, model)[0]) if by == "spent" else "step")
    ax.legend(*choices.legend_entries(model, [found], colours), loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
    when = f"step {step}" if step is not None else "all steps pooled" if by == "spent" else "all budgets pooled"
    lines = [f"{drawable(model.name)}: {when}", *textwrap.wrap("; ".join(choices.coverage(found)), 80)]
    ax.set_title("\n".join(lines), loc="left")
    ax.set_ylabel("state")
    return ax


def _spent_name(model: Model) -> str:
    return f"spent ({'discounted ' * (model.discount != 1)}{drawable(model.constraint_name, 24)} so far)"
