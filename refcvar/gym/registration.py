"""The built-in problems as Gymnasium IDs. This imports neither Gymnasium nor the problems, since `refcvar` runs it."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_PROBLEMS = "stopping", "stopping-printed", "stopping-capped", "two-arm", "betting", "ads", "gridworld", "climb"
IDS = {f"refcvar/{name.title().replace('-', '')}-v0": name for name in _PROBLEMS}


def register_with_gymnasium() -> None:
    """Now, or as soon as it is imported. Gymnasium 1 loads no plugins, and the order of imports should not matter."""
    if library := sys.modules.get("gymnasium"):
        _register(library)
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


def _register(library: ModuleType) -> None:
    makers = {"entry_point": "refcvar.gym.built_in:single", "vector_entry_point": "refcvar.gym.built_in:vector"}
    for name, problem in IDS.items():
        if hasattr(library, "registry") and name not in library.registry:  # A stand-in for the library may have none.
            library.register(name, **makers, kwargs={"problem": problem})


class _AfterGymnasium:
    """An import finder that leaves the finding to the others, and adds one call to the loading of Gymnasium."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        others = [one for one in sys.meta_path if type(one).__module__ != __name__ and hasattr(one, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # One loader may serve many modules.
                    _register(module)

            loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
