"""Every function and test that docs/paper-map.md names exists."""

import pkgutil
import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
ROWS = (TESTS.parent / "docs" / "paper-map.md").read_text(encoding="utf-8").split("## Notation")[0]


@pytest.mark.parametrize("name", re.findall(r"`(\w+\.[\w.]+)`", ROWS))
def test_the_code_exists(name):
    assert pkgutil.resolve_name(name if name.startswith(("dp.", "refcvar.")) else f"refcvar.learners.{name}")


def test_the_tests_exist():
    sources = "".join(path.read_text(encoding="utf-8") for path in TESTS.rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", ROWS))
    assert named and not named - set(re.findall(r"def (test_\w+)", sources))
