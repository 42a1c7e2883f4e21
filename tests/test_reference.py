"""The API reference: what it lists, what each docstring must say, and that every example runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import refcvar
import refcvar.testing

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
LISTED = {
    entry[1]: entry[2] and re.findall(r"\w+", entry[2])
    for entry in re.finditer(r"^::: (\S+)(?:\n +options:\n +members: (\[.*\]))?", PAGE, re.MULTILINE)
}
SOURCES = [path for package in ("dp", "refcvar") for path in sorted((ROOT / package).rglob("*.py"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCES
    if ">>> " in path.read_text(encoding="utf-8")
]


def is_ours(thing):
    """The checker stands alone, so it has no examples of refcvar."""
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in ("dp", "refcvar")


def section(thing, title):
    found = re.search(rf"^{title}:\n((?:(?: .*)?\n)*)", (inspect.getdoc(thing) or "") + "\n", re.MULTILINE)
    return found[1] if found else ""


def lacks(thing, owner=None):
    missing = []
    # A result is not constructed by users, and an error takes only its message.
    is_result = section(thing, "Attributes") and not section(thing, "Args")
    if not (inspect.isclass(thing) and (is_result or issubclass(thing, Exception | dict) or is_protocol(thing))):
        signature, documented = inspect.signature(thing), re.findall(r"^    \**(\w+):", section(thing, "Args"), re.M)
        missing += sorted((set(signature.parameters) - {"self"}) ^ set(documented))
        gives = signature.return_annotation is not None
        if gives and not (inspect.isclass(thing) or section(thing, "Returns") or section(thing, "Yields")):
            missing.append("Returns")
    # The class shows how its user writes such a method.
    is_abstract = getattr(thing, "__isabstractmethod__", False) or is_protocol(owner)
    if not is_abstract and not section(thing, "Examples").lstrip().startswith(">>> import refcvar"):
        missing.append("Examples")
    return missing


def is_protocol(thing):
    return getattr(thing, "_is_protocol", False)


def test_the_reference_lists_every_public_name():
    public = [f"refcvar.{name}" for name in refcvar.__all__]
    public += [f"refcvar.testing.{name}" for name in refcvar.testing.__all__ if name != "CORPUS"]
    assert [name for name in public if name not in LISTED] == []


@pytest.mark.parametrize("name", [name for name in LISTED if not name.startswith("refcvar.learners")])
def test_a_docstring_has_every_argument_its_result_and_an_example(name):
    thing = pkgutil.resolve_name(name.replace(".", ":", 1) if name.count(".") == 1 else name)
    missing = {name: lacks(thing)} if is_ours(thing) else {}
    if inspect.isclass(thing):
        for member in [one for one in dir(thing) if one[0] != "_"] if LISTED[name] is None else LISTED[name]:
            if inspect.isroutine(method := getattr(thing, member, None)) and callable(method) and is_ours(method):
                missing[member] = lacks(method, thing)
    assert not any(missing.values()), str({where: parts for where, parts in missing.items() if parts})


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    # With no names of the module's own, as a user would run them.
    result = doctest.testmod(importlib.import_module(module), globs={}, optionflags=flags, verbose=False)
    plt.close("all")
    assert result.attempted and not result.failed
