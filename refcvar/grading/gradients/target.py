"""What an estimator should average to, and how far the textbook estimator is from that on given episodes."""

from collections.abc import Iterator

import numpy as np

from dp.evaluate import Walk
from dp.gradients import Lagrangian
from dp.numerics.arrays import Floats
from dp.passes import PricedTerm
from dp.programme import Programme
from dp.terms import PenaltyTerm
from refcvar.grading.gradients.episodes import EpisodeGraph, Episodes, Iterate, Paths
from refcvar.grading.gradients.parameters import Parameters

GROUPS = 50


class ExactGradient:
    """The exact gradient lies from `low` to `high`, which differ only for `nu` at an atom.

    `largest_score` and `mean_score` say how much an episode's payoff can move each coordinate, at most in one step
    and on average over an episode.
    """

    def __init__(
        self, parameters: Parameters, programme: Programme, terms: list[PricedTerm],
        exact: Lagrangian, wrt: str, point: Iterate,
    ) -> None:  # fmt: skip
        self.parameters, self.programme, self.terms = parameters, programme, terms
        self.exact, self.wrt, self.point = exact, wrt, point
        self._constraints = terms[len(programme.objective) :]
        self._free = [one for one in terms if one.term.has_free_level]
        ends = self.exact.nu if wrt == "nu" else [getattr(self.exact, wrt)] * 2
        self.low, self.high = (np.asarray(end, float) for end in ends)
        self.largest_score, self.mean_score = np.full(self.low.shape, 1.0), np.full(self.low.shape, 1.0)
        if wrt == "theta":
            self.largest_score = self.mean_score = np.zeros(self.low.shape)
            for largest, mean in map(parameters.score_sizes, Walk(parameters.model, parameters.policy)):
                self.largest_score, self.mean_score = np.maximum(self.largest_score, largest), self.mean_score + mean

    def payoff_size(self, chain: EpisodeGraph, paths: Paths) -> Floats:
        """The mean size of the terms in a payoff: for each `nu` or `lam`, or one for all of `theta`."""
        size = np.sum([self._sizes(episodes) @ weight for episodes, weight in self._groups(chain, paths)], axis=0)
        return np.asarray(size if self.wrt == "theta" else size.reshape(self.low.shape))

    def textbook_miss(self, chain: EpisodeGraph, paths: Paths) -> tuple[Floats, Floats]:
        """How far the textbook estimator is off on drawn episodes, and its standard error, from `GROUPS` groups."""
        ends = np.array([self.low, self.high])
        mean, squares = np.zeros_like(ends), np.zeros_like(ends)
        for episodes, weight in self._groups(chain, paths):
            error = self._textbook(episodes, weight / weight.sum()) - ends
            mean, squares = mean + weight.sum() * error, squares + weight.sum() * error**2
        return np.abs(mean).max(axis=0), np.sqrt(np.maximum(squares - mean**2, 0).max(axis=0) / (GROUPS - 1))

    def _groups(self, chain: EpisodeGraph, paths: Paths) -> Iterator[tuple[Episodes, Floats]]:
        for rows in np.array_split(np.arange(len(paths.end)), min(GROUPS, len(paths.end))):
            yield chain.episodes(paths, rows, self.point), paths.weight[rows]

    def _textbook(self, episodes: Episodes, weight: Floats) -> Floats:
        side, shape = self.programme.side, self.low.shape
        if self.wrt == "nu":
            slopes = [side * _slopes(one, episodes) @ weight for one in self._free]
            return np.sort(slopes).T.reshape(2, *shape)
        if self.wrt == "lam":
            return np.reshape([side * _amount(one, episodes) @ weight for one in self._constraints], shape)
        payoff = self.programme.shown(0.0) + side * sum(one.price * _amount(one, episodes) for one in self.terms)
        weight, total = weight * (payoff - self.exact.value), np.zeros(shape)
        for step, live in enumerate(episodes.mask.T[episodes.mask.any(axis=0)]):
            played = (column[live, step] for column in (episodes.states, episodes.spent, episodes.actions))
            state, spent, action = played
            total += self.parameters.weighted_score(step, state, spent, action, weight[live])
        return total

    def _sizes(self, episodes: Episodes) -> Floats:
        if self.wrt == "nu":
            return np.outer([one.price / float(one.term.tail) for one in self._free], np.ones(len(episodes.mask)))
        if self.wrt == "lam":
            return np.array([_size(one, episodes) for one in self._constraints])
        return np.asarray(sum(one.price * _size(one, episodes) for one in self.terms))


def _past(one: PricedTerm, episodes: Episodes) -> Floats:
    return one.term.sign * episodes.totals[one.term.total] - float(one.level)


def _amount(one: PricedTerm, episodes: Episodes) -> Floats:
    """Each episode's sample of `term - bound`, as a cost."""
    term, past = one.term, _past(one, episodes)
    return one.constant + (term.float_penalty(past) if isinstance(term, PenaltyTerm) else past) / float(term.tail)


def _slopes(one: PricedTerm, episodes: Episodes) -> Floats:
    assert isinstance(one.term, PenaltyTerm)
    return one.term.sign * one.price * one.term.slopes(_past(one, episodes))


def _size(one: PricedTerm, episodes: Episodes) -> Floats:
    """What is added up in `_amount`, without the cancellation."""
    term = one.term
    if not isinstance(term, PenaltyTerm):
        return np.asarray(np.abs(episodes.amounts[term.total]).sum(axis=1) + abs(float(one.bound)))
    far = np.abs(episodes.totals[term.total]) + abs(float(one.level))
    return far / float(term.tail) + abs(float(one.bound)) if term.slope else np.ones(len(far))
