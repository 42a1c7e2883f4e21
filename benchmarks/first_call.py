"""Print the seconds of this process's first solve: `python -m benchmarks.first_call FAMILY SIZE BOUND`."""

import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    import refcvar
    from benchmarks.families import FAMILIES

    family, size, bound = sys.argv[1:]
    case = FAMILIES[family](float(size))
    refcvar.solve(case.model, refcvar.Chance(threshold=case.threshold, bound=float(bound)))
    print(time.perf_counter() - start)
