"""Totals and visits of a Markov chain until it leaves, by methods that never subtract probabilities.

So a chain that takes 1e30 steps to leave, or a total of 1e-100 beside one of 1, keeps all its digits. A chain that
mixes well has dense factors, but its series soon settles. One that mixes slowly tends to have sparse factors.
"""

import heapq
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.graphs import distances
from dp.numerics.jit import kernel

SOLVED, UNORDERED, TOO_LARGE = range(3)
_SMALL, UNORDERED_SIZE = 24, 150
_FIRST_PASSES, _MOST_WORK, _MOST_ENTRIES = 200, 10**11, 10**8
_SETTLED = 1e-16
_u = np.uint64


class Chain(NamedTuple):
    """State `i` moves to each `target[first[i]:first[i + 1]]`, none of which is itself, or leaves."""

    first: Ints
    target: Ints
    probability: Floats
    leaving: Floats


class Factors(NamedTuple):
    """`I - P = (pivots - lower) (I - upper)`. Row `i` has the two from `first[2 i]` and `first[2 i + 1]` on."""

    first: Ints
    column: Ints
    entry: Floats
    pivots: Floats


@kernel
def stuck_states(chain: Chain) -> Bools:
    """Those from which the chain never leaves."""
    return distances(chain.first, chain.target, chain.probability > 0, chain.leaving > 0) < 0


@kernel
def solve(chain: Chain, right: Floats, transposed: bool, order: Ints, passes: Ints) -> int:
    """Replace costs `right[state, column]` by their totals, or if `transposed`, start masses by visits.

    `order` is one of elimination, or begins with -1 while there is none. `passes[0]` remembers the work that sufficed
    for the last such chain, in passes over it: it is negative for elimination, and 0 at first.
    """
    size, edges = len(right), len(chain.target) + len(right)
    if order[0] < 0 and size <= UNORDERED_SIZE:
        order[:] = np.arange(size)
    directly, allowed = passes[0] < 0 or size <= _SMALL, max(abs(passes[0]), _FIRST_PASSES)
    while allowed * edges <= _MOST_WORK or allowed == _FIRST_PASSES:
        for _ in range(2):
            if directly and order[0] < 0:
                return UNORDERED
            if directly:
                factors = _factorised(chain, order, allowed * edges)
                done = len(factors.pivots) > 0
                if done:
                    _substitute(factors, order, right, transposed)
            else:
                done = _summed_visits(chain, right, allowed) if transposed else _summed_totals(chain, right, allowed)
            if done:
                passes[0] = -allowed if directly else allowed
                return SOLVED
            directly = not directly
        allowed *= 4
    return TOO_LARGE


@kernel
def _factorised(chain: Chain, order: Ints, work: int) -> Factors:
    """Grassmann, Taksar and Heyman's elimination: a pivot is the sum of the ways on. It has no pivots past `work`."""
    size, count = len(order), 0
    place, seen_in = np.empty(size, np.int64), np.full(size, -1)
    for row in range(size):
        place[order[row]] = row
    first, column, entry = np.zeros(2 * size + 1, np.int64), np.empty(4 * size, np.int64), np.empty(4 * size)
    pivots, leaving, own, later = np.empty(size), np.empty(size), np.zeros(size), np.empty(size, np.int64)
    earlier = [np.int64(0)]
    for row in range(size):
        if count + size > len(entry):
            column, entry = np.concatenate((column, column)), np.concatenate((entry, entry))
        state, ways, seen_in[row] = order[row], 0, row
        leaves = chain.leaving[state]
        earlier.clear()
        for edge in range(chain.first[state], chain.first[state + 1]):
            after = place[chain.target[edge]]
            own[after] += chain.probability[edge]
            if seen_in[after] != row:
                seen_in[after], later[ways], ways = row, after, ways + (after > row)
                if after < row:
                    heapq.heappush(earlier, after)
        while earlier:
            gone = heapq.heappop(earlier)
            share, own[gone] = own[gone], 0.0
            column[count], entry[count], count = gone, share, count + 1
            leaves, work = leaves + share * leaving[gone], work - 8 - first[2 * gone + 2] + first[2 * gone + 1]
            for index in range(_u(first[2 * gone + 1]), _u(first[2 * gone + 2])):
                after = column[index]
                own[_u(after)] += share * entry[index]
                if seen_in[_u(after)] != row:
                    seen_in[after], later[ways], ways = row, after, ways + (after > row)
                    if after < row:
                        heapq.heappush(earlier, after)
        if work < 0 or count > _MOST_ENTRIES:
            return Factors(first, column, entry, pivots[:0])
        first[2 * row + 1], pivots[row], own[row] = count, leaves, 0.0
        for after in later[:ways]:
            pivots[row] += own[after]
        for after in later[:ways]:
            column[count], entry[count], own[after], count = after, own[after] / pivots[row], 0.0, count + 1
        first[2 * row + 2], leaving[row] = count, leaves / pivots[row]
    return Factors(first, column, entry, pivots)


@kernel
def _substitute(factors: Factors, order: Ints, right: Floats, transposed: bool) -> None:
    (first, column, entry, pivots), size, x = factors, len(order), np.empty(len(order))
    for own in range(right.shape[1]):
        for row in range(size):
            x[row] = right[order[row], own]
        for row in range(size):
            if transposed:
                for index in range(first[2 * row + 1], first[2 * row + 2]):
                    x[column[index]] += entry[index] * x[row]
            else:
                for index in range(first[2 * row], first[2 * row + 1]):
                    x[row] += entry[index] * x[column[index]]
                x[row] /= pivots[row]
        for row in range(size - 1, -1, -1):
            if transposed:
                x[row] /= pivots[row]
                for index in range(first[2 * row], first[2 * row + 1]):
                    x[column[index]] += entry[index] * x[row]
            else:
                for index in range(first[2 * row + 1], first[2 * row + 2]):
                    x[row] += entry[index] * x[column[index]]
            right[order[row], own] = x[row]


@kernel
def _summed_totals(chain: Chain, right: Floats, passes: int) -> bool:
    """The series of Gauss and Seidel, until its rest is bounded to within rounding. False if `passes` do not suffice.

    Two more columns follow the chance of leaving in each pass, and that of not having left.
    """
    size, columns = right.shape
    term, total = np.zeros((size, columns + 2)), np.zeros((size, columns + 1))
    for state in range(size):
        term[state, columns + 1] = 1
    for done in range(passes):
        for state in range(size):
            for own in range(columns + 2):
                added = 0.0 if done or own > columns else right[state, own] if own < columns else chain.leaving[state]
                for edge in range(_u(chain.first[state]), _u(chain.first[state + 1])):
                    added += chain.probability[edge] * term[_u(chain.target[edge]), own]
                term[state, own] = added
                if own <= columns:
                    total[state, own] += added
        if done % 8 == 7:
            rests = np.full(columns, np.nan)
            for own in range(columns):
                rests[own] = _rest(term, total, own, chain, right)
                if np.isnan(rests[own]):
                    break
            if not np.isnan(rests[-1]):
                for state in range(size):
                    for own in range(columns):
                        right[state, own] = total[state, own] + rests[own] * term[state, -1] * (total[state, own] != 0)
                return True
    return False


@kernel
def _rest(term: Floats, total: Floats, own: int, chain: Chain, right: Floats) -> float:
    """What is still to come for each unit of mass that has not left, or NaN if that is not yet known well enough.

    It lies among the states' ratios of cost to leaving: those so far, and those of the last pass (Porteus). The last
    draw together as the chain mixes, however seldom it leaves.
    """
    low, high, last_low, last_high, most, least = np.inf, -np.inf, np.inf, -np.inf, 0.0, 0.0
    for state in range(len(term)):
        if total[state, -1] == 0:
            return np.nan
        ratio = total[state, own] / total[state, -1]
        low, high = min(low, ratio), max(high, ratio)
        if term[state, own] or term[state, -2]:
            ratio = term[state, own] / term[state, -2]
            last_low, last_high = min(last_low, ratio), max(last_high, ratio)
        most, least = max(most, right[state, own]), min(least, right[state, own])
    if last_low <= last_high:
        low, high = max(low, last_low), min(high, last_high)
    rest = (low + high) / 2
    doubt = max(high - low - 16 * _SETTLED * abs(rest), 0)  # The ratios have rounding of their own.
    cancelling = min(most, -least)
    for state in range(len(term)):
        if total[state, own]:
            if doubt * term[state, -1] > _SETTLED * (abs(total[state, own] + rest * term[state, -1]) + cancelling):
                return np.nan
        elif cancelling:
            if term[state, -1] * max(high, -low) > _SETTLED * cancelling:
                return np.nan
        else:  # No cost is in reach, if that holds for every successor.
            for edge in range(chain.first[state], chain.first[state + 1]):
                if total[chain.target[edge], own]:
                    return np.nan
    return rest


@kernel
def _summed_visits(chain: Chain, right: Floats, passes: int) -> bool:
    """The mass is pushed on, until what is left adds nothing to any state's visits."""
    mass, visits = right[:, 0].copy(), np.zeros(len(right))
    for _ in range(passes):
        settled = True
        for state in range(len(mass) - 1, -1, -1):
            here, mass[state] = mass[state], 0.0
            visits[state] += here
            settled &= here <= 0.01 * _SETTLED * visits[state]
            for edge in range(_u(chain.first[state]), _u(chain.first[state + 1])):
                mass[_u(chain.target[edge])] += here * chain.probability[edge]
        if settled:
            for state in range(len(mass)):
                right[state, 0] = visits[state]
            return True
    return False


def elimination_order(source: Ints, target: Ints, size: int) -> Ints:
    """One that keeps the factors sparse, for any chain on these edges. SuperLU gives it only with factors."""
    from scipy import sparse  # It is slow to import.
    from scipy.sparse.linalg import spilu

    pattern = sparse.csc_array((np.ones(len(source)), (source, target)), shape=(size, size))
    dominant = (pattern + len(source) * 2.0 * sparse.eye_array(size)).tocsc()
    return np.argsort(spilu(dominant, drop_tol=1, fill_factor=1, permc_spec="MMD_AT_PLUS_A").perm_c).astype(np.int64)
