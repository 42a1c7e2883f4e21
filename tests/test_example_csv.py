"""The example runs as a user would run it."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import refcvar

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_example_goes_from_file_to_frontier_to_certificate(tmp_path):
    command = [sys.executable, EXAMPLES / "from_file_to_certificate.py", tmp_path / "out"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
    certificate = tmp_path / "out" / "certificate.json"
    optimum = Fraction(json.loads(certificate.read_text())["optimum"])
    # The quickest route takes 24 + 15 minutes on average and breaks the bound. The surest takes 28 + 18.
    assert 39 < optimum < 46
    assert f"The best mean is {float(optimum):.4f}" in printed
    assert refcvar.verify(certificate, EXAMPLES / "deliveries.csv")["status"] == "optimal"
    assert {".csv", ".png"} <= {file.suffix for file in certificate.parent.iterdir()}
