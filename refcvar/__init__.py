"""The correctness oracle for CVaR- and chance-constrained reinforcement learning."""

import functools
import importlib
import importlib.util
from pathlib import Path

from refcvar.gym.registration import register_with_gymnasium as _register_with_gymnasium
from refcvar.version import __version__ as __version__


def _require_ours(package: str) -> None:
    """Python looks beside the user's script first, where `dp.py` is a likely name."""
    spec, home = importlib.util.find_spec(package), Path(__file__).resolve().parents[1]
    found = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    if found and Path(found).resolve() != home / package / "__init__.py":
        raise ImportError(f"{found} hides the package {package!r} that refcvar installs and needs; rename yours")


_require_ours("dp")
_require_ours("proofs_check")
_register_with_gymnasium()


@functools.cache
def _homes() -> dict[str, str]:
    """The module of each public name, from the imports in `__init__.pyi`."""
    import ast

    stub = ast.parse(Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: node.module for node in imports for alias in node.names if node.module}


def __getattr__(name: str) -> object:
    """Names load on first use, so that the command line starts without numpy or numba."""
    if name == "__all__":
        return sorted(_homes())
    if name not in _homes():
        raise AttributeError(f"module 'refcvar' has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(_homes()[name]), name)
    return found


def __dir__() -> list[str]:
    return [*_homes(), "__version__"]
