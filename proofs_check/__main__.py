"""`python -m proofs_check` checks each symbolic claim, and exits with 1 if one fails."""

import argparse
import sys


def main() -> int:
    from proofs_check.derivations import CLAIMS  # sympy is slow to import.

    failures = 0
    for claim in CLAIMS:
        holds = claim.check()
        failures += not holds
        print(f"{'holds' if holds else 'FAILS'}  {claim.scope:<14}  {claim.statement}", flush=True)
    print(f"{len(CLAIMS) - failures} of {len(CLAIMS)} claims hold. None is a proof of a convergence theorem.")
    return int(failures > 0)


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m proofs_check", description=__doc__).parse_args()
    sys.exit(main())
