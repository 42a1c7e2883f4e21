"""Discounted sums along Markov chains, by solving their linear systems to rounding."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, splu

from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel

_NARROW_BAND, _MOST_ITERATIONS, _REFINEMENTS = 120, 400, 4
_RESIDUAL = 1e-15


class DiscountedChains:
    """`moves` are (probability, row, next state, rows). A chain takes for each state one row whose `owner` it is.

    A chain that mixes well has dense LU factors, but Krylov iterations soon settle on it. One that mixes slowly tends
    to have sparse factors. So iterations are tried first, unless the states can be put in an order in which every move
    is short. Factors serve from the first time that iterations fail.
    """

    def __init__(self, moves: tuple[Floats, Ints, Ints, int], owner: Ints, discount: float) -> None:
        probability, row, state, rows = moves
        self._moves = sparse.csr_array((discount * probability, (row, state)), shape=(rows, state.max(initial=0) + 1))
        self._iterate = _bandwidth(owner[row], state) > _NARROW_BAND
        self._rows: Ints | None = None
        self._factors: SuperLU | None = None

    def _system(self, rows: Ints) -> sparse.csr_array:
        if self._rows is None or not np.array_equal(rows, self._rows):
            chain = self._moves[rows]
            chain.resize(len(rows), len(rows))
            self._rows, self._matrix, self._factors = rows, sparse.eye_array(len(rows), format="csr") - chain, None
        return self._matrix

    def values(self, rows: Ints, costs: Floats, guess: Floats) -> Floats:
        """The discounted total of `costs` from each state."""
        return self._solved(self._system(rows), costs, guess, "N")

    def visits(self, rows: Ints, start: Floats) -> Floats:
        """The discounted number of visits to each state, which is exactly 0 where the chain never goes."""
        system = self._system(rows)
        visits = self._solved(system.T.tocsr(), start, np.zeros(len(rows)), "T")
        from_start = sparse.vstack([system, sparse.csr_array(start[None])], format="csr")
        from_start.resize(len(rows) + 1, len(rows) + 1)
        reached = np.bincount(breadth_first_order(from_start, len(rows), return_predecessors=False))[:-1] > 0
        return np.maximum(visits, 0) * reached

    def _solved(self, system: sparse.csr_array, right: Floats, found: Floats, transposed: str) -> Floats:
        for _ in range(_REFINEMENTS if self._iterate else 0):
            residual = right - system @ found
            enough = _RESIDUAL * float(np.linalg.norm(found))
            if not (size := float(np.linalg.norm(residual))) > enough:
                return found
            matrix = system.indptr, system.indices, system.data, 1 / system.diagonal()
            step = _bicgstab(matrix, residual / size, max(0.1 * enough / size, 1e-9))
            if not np.isfinite(step).all():
                break
            found = found + size * step
        else:
            if self._iterate:  # Each round gained digits, so what is left is the rounding of the residual itself.
                return found
        self._iterate = False
        self._factors = self._factors or splu(self._matrix.tocsc(), diag_pivot_thresh=0, relax=1, panel_size=1)
        found = self._factors.solve(right, transposed)
        return found + self._factors.solve(right - system @ found, transposed)


def _bandwidth(source: Ints, target: Ints) -> int:
    """The longest move, in the order of Cuthill and McKee."""
    if (size := max(source.max(initial=0), target.max(initial=0)) + 1) <= _NARROW_BAND:
        return 0
    graph = sparse.csr_array((np.ones(len(source)), (source, target)), shape=(size, size))
    place = np.argsort(reverse_cuthill_mckee(graph))
    return int(np.abs(place[source] - place[target]).max())


@kernel
def _gauss_seidel(matrix: tuple, right: Floats, start: Floats) -> Floats:
    """One pass. `matrix` is compressed by row, and ends with the inverse of its diagonal."""
    (first, column, entry, inverse), found = matrix, start.copy()
    for row in range(len(right)):
        residual = right[row]
        for index in range(np.uint64(first[row]), np.uint64(first[row + 1])):
            residual -= entry[index] * found[np.uint64(column[index])]
        found[row] += residual * inverse[row]
    return found


@kernel
def _bicgstab(matrix: tuple, right: Floats, tolerance: float) -> Floats:
    """Preconditioned by Gauss-Seidel, which scipy's cannot be at this speed. It gives NaN if it does not settle."""
    zeros = np.zeros(len(right))
    found, residual = zeros.copy(), _gauss_seidel(matrix, right, zeros)
    # The start's own residual may be so sparse that later ones are orthogonal to it.
    shadow, direction = np.cos(np.arange(len(right)) ** 2.0) + 0.5, residual.copy()
    enough, rho = tolerance**2 * (residual @ residual), shadow @ residual
    for _ in range(_MOST_ITERATIONS):
        moved = direction - _gauss_seidel(matrix, zeros, direction)
        scale = shadow @ moved
        if rho == 0 or scale == 0:
            break
        found += rho / scale * direction
        residual -= rho / scale * moved
        if residual @ residual <= enough:
            return found
        turned = residual - _gauss_seidel(matrix, zeros, residual)
        agreement = turned @ residual
        if agreement == 0:
            break
        omega = agreement / (turned @ turned)
        found += omega * residual
        residual -= omega * turned
        if residual @ residual <= enough:
            return found
        rho = shadow @ residual
        direction = residual + rho / scale / omega * (direction - omega * moved)
    return zeros + np.nan
