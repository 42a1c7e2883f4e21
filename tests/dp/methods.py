"""The solver's methods on a model and a goal, for tests of their parts."""

from dp.limits import Limits
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeMethod
from dp.methods.unrolled import UnrolledMethod
from dp.programme import Programme
from dp.unroll import unroll


def unrolled_method(model, goal):
    return UnrolledMethod(Programme.of(model, goal), unroll(model), Limits())


def lattice_method(model, goal, **options):
    return LatticeMethod(Programme.of(model, goal), Lattice.of(model, Limits()), **options)


def nus_of(method):
    return method.levels[method.penalties[0]].floats
