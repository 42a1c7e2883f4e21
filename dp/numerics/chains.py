"""Discounted sums along Markov chains, by solving their linear systems to rounding."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import SuperLU, bicgstab, splu

from dp.numerics.arrays import Floats, Ints

_ALWAYS_FACTORED, _MOST_ITERATIONS, _REFINEMENTS = 200, 400, 4
_RESIDUAL = 1e-15


class DiscountedChains:
    """`moves` are (probability, row, next state, rows). A chain takes one of those rows for each state.

    A chain that mixes well has dense LU factors, but Krylov iterations soon settle on it. One that mixes slowly tends
    to have sparse factors. So iterations are tried first, and factors serve from the first time that those fail.
    """

    def __init__(self, moves: tuple[Floats, Ints, Ints, int], discount: float) -> None:
        probability, row, state, rows = moves
        self._moves = sparse.csr_array((discount * probability, (row, state)), shape=(rows, state.max(initial=0) + 1))
        self._iterate = self._moves.shape[1] > _ALWAYS_FACTORED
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
        visits = self._solved(system.T, start, np.zeros(len(rows)), "T")
        from_start = sparse.vstack([system, sparse.csr_array(start[None])], format="csr")
        from_start.resize(len(rows) + 1, len(rows) + 1)
        reached = np.bincount(breadth_first_order(from_start, len(rows), return_predecessors=False))[:-1] > 0
        return np.maximum(visits, 0) * reached

    def _solved(self, system: sparse.sparray, right: Floats, found: Floats, transposed: str) -> Floats:
        for _ in range(_REFINEMENTS if self._iterate else 0):
            residual = right - system @ found
            enough = _RESIDUAL * float(np.linalg.norm(found))
            if not (size := float(np.linalg.norm(residual))) > enough:
                return found
            step, failed = bicgstab(
                system, residual / size, rtol=max(0.3 * enough / size, 1e-9), maxiter=_MOST_ITERATIONS
            )
            if failed > 0 or not np.isfinite(step).all():
                break
            found = found + size * step
        self._iterate = False
        self._factors = self._factors or splu(self._matrix.tocsc())
        found = self._factors.solve(right, transposed)
        return found + self._factors.solve(right - system @ found, transposed)
