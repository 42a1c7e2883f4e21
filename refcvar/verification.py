"""Checking a certificate file. Without a model to compare it with, this loads no solver and no numpy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dp.errors import InputError
from proofs_check import checker

if TYPE_CHECKING:
    from dp.model import Model


def verify(
    path: str | os.PathLike[str], model: "Model | str | os.PathLike[str] | None" = None, **parameters: Any
) -> dict[str, Any]:
    """The certificate, if it proves its claim; else `RejectedError`. With `model`, it must be about those outcomes.

    `parameters` go to `load`.
    """
    try:
        certificate: dict[str, Any] = checker.verify(Path(path).read_text(encoding="utf-8-sig"))
    except (checker.MalformedError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"cannot use {str(path)!r}: {error}") from None
    if model is not None:
        from refcvar.certificates import model_difference

        if difference := model_difference(certificate, _loaded(model, certificate["model"], parameters)):
            raise checker.RejectedError(f"the certificate holds, but for another model than yours: {difference}")
    return certificate


def _loaded(model: "Model | str | os.PathLike[str]", certified: dict[str, Any], parameters: dict[str, Any]) -> "Model":
    from refcvar.loading import load

    if not isinstance(model, str | os.PathLike):
        return model
    try:
        loaded = load(model, **{name: certified[name] for name in ("start", "horizon", "discount")} | parameters)
    except InputError:
        # Raises again if the fault is the file's. Otherwise the file cannot start or end as the certified model does.
        load(model, **parameters | {"horizon": 1})
        raise checker.RejectedError("the certificate holds, but its start or horizon does not fit your model") from None
    if loaded.horizon != certified["horizon"]:
        raise checker.RejectedError("the certificate holds, but for another horizon than yours")
    return loaded
