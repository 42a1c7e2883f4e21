"""From a CSV of delivery times to the trade-off between mean and risk, and a proof of one optimum.

python examples/from_file_to_certificate.py FOLDER
"""

import argparse
from pathlib import Path

import refcvar

MODEL = Path(__file__).with_name("deliveries.csv")


def main(folder: Path) -> None:
    model = refcvar.load(MODEL)
    print(model.describe())

    # The worst tenth of deliveries may take 55 minutes on average.
    goal = refcvar.CVaR(confidence=0.9, bound=55)
    best = refcvar.solve(model, goal)
    print(f"The best mean is {best.mean:.4f} minutes, with a CVaR of {best.risk:.4f}.")

    files = refcvar.frontier(model, goal).save(folder)
    print("The best mean at other bounds:", *files)

    certificate = folder / "certificate.json"
    refcvar.certify(model, goal, certificate)
    print(f"{certificate} proves that the optimum is {refcvar.verify(certificate, MODEL)['optimum']}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the frontier and the certificate go")
    main(parser.parse_args().folder)
