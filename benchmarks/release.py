"""Running a script on an earlier release, from this repository's history, or on the code as it stands."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE, RELEASE = Path(__file__).parents[1], "1478685"  # 0.1.0


@contextmanager
def release() -> Iterator[Path]:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        yield Path(folder)


def run(source: Path, script: str, *arguments: object) -> Any:
    """The JSON that the script prints, with refcvar imported from `source`."""
    command, environment = (
        [sys.executable, "-c", script, *map(str, arguments)],
        os.environ | {"PYTHONPATH": str(source)},
    )
    return json.loads(subprocess.run(command, cwd=source, env=environment, stdout=subprocess.PIPE, check=True).stdout)
