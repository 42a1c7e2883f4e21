"""Running Storm in a process of its own, since it aborts on some input and does not listen for Ctrl-C."""

import importlib.util
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from dp.errors import InputError, TooLargeError
from dp.model.build import from_outcomes
from dp.progress import Tell
from refcvar.readers.storm.messages import ANSWER, REQUEST, Request, Tables

_PROGRAM = "from refcvar.readers.storm.building import main; main()"


def run_storm(request: Request, tell: Tell) -> Tables:
    name = request.path.name
    if importlib.util.find_spec("stormpy") is None:
        raise InputError(f"reading {name} needs stormpy; run pip install 'refcvar[storm]'")
    with TemporaryDirectory(prefix="refcvar-") as folder:
        Path(folder, REQUEST).write_bytes(pickle.dumps(request))
        log = Path(folder, "storm.log")
        if status := _run(folder, log, tell):
            raise _failure(name, status, log.read_text(errors="replace"))
        with Path(folder, ANSWER).open("rb") as file:
            answer = pickle.load(file)
    if isinstance(answer, InputError):
        raise answer
    return answer


def _run(folder: str, log: Path, tell: Tell) -> int:
    command = [sys.executable, "-P", "-c", _PROGRAM, folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as child,
    ):
        try:
            from_outcomes([("start", "go", "end", 1, 1)])  # numba takes 0.3 s to start, which it can do while we wait.
            for line in child.stdout or ():
                tell(line.decode(errors="replace").strip())
            return child.wait()
        finally:
            child.kill()
            child.wait()


def _failure(name: str, status: int, log: str) -> BaseException:
    if status > 0:
        return RuntimeError(f"the process that runs Storm failed:\n{log}")
    cause = signal.Signals(-status).name
    if cause == "SIGINT":
        return KeyboardInterrupt()
    if cause == "SIGFPE":
        return InputError(f"{name} divides by zero, which Storm cannot do; guard the division, as in x=0 ? 1 : 2/x")
    if cause == "SIGKILL":
        return TooLargeError(f"Storm was killed while building {name}, probably for lack of memory; make it smaller")
    return InputError(f"Storm crashed on {name} ({cause}); look for a malformed line or an undefined expression")
