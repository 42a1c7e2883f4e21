"""The arrays of a model that Storm has built. They come through its export formats, as stormpy gives only objects."""

import json
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import stormpy
from numpy.typing import NDArray

from dp.numerics.arrays import Bools, Ints
from refcvar.readers.storm.denominators import Denominators, meant
from refcvar.readers.storm.messages import Coded

_DRN_PROBABILITY = re.compile(rb"\t\t\d+ : (.*)")
_DRN_REWARDS = {"states": re.compile(rb"\nstate \d+ \[(.*?)\]"), "choices": re.compile(rb"\taction \S+ \[(.*?)\]")}
_CHUNK = 1 << 22


class Arrays(NamedTuple):
    """State `x` owns choices `first_choice[x]:first_choice[x + 1]`, and a choice owns outcomes likewise.

    `rewards[structure, "states"]` and `rewards[structure, "choices"]` are there if the structure has that kind.
    """

    variables: dict[str, NDArray[Any]]
    first_choice: Ints
    first_outcome: Ints
    next_state: Ints
    probability: Coded
    rewards: dict[tuple[str, str], Coded]


def arrays_of(built: Any, denominators: Denominators, folder: Path) -> Arrays:
    names = sorted(built.reward_models)
    files = _umb_files(_plain_copy(built, names, with_valuations=True), folder / "model.umb")
    first_outcome, next_state = (
        np.frombuffer(files[f"{f}.bin"], "<i8") for f in ("choice-to-branches", "branch-to-target")
    )
    first_choice = np.arange(built.nr_states + 1)
    if "state-to-choices.bin" in files:
        first_choice = np.frombuffer(files["state-to-choices.bin"], "<i8")
    paths = {
        (name, kind): path
        for place, name in enumerate(names)
        for kind in _DRN_REWARDS
        if (path := f"annotations/rewards/r{place}/{kind}/values.bin") in files
    }
    if built.is_exact:
        probability, rewards = _rationals(_plain_copy(built, names), names, paths, folder / "exact.drn")
    else:
        probability = _floats(files["branch-to-probability.bin"], denominators.probability)
        rewards = {key: _floats(files[path], denominators.rewards.get(key[0])) for key, path in paths.items()}
    lengths = {"states": built.nr_states, "choices": built.nr_choices}
    assert len(probability.code) == len(next_state) == first_outcome[-1]
    assert all(len(column.code) == lengths[kind] for (_, kind), column in rewards.items())
    return Arrays(_variables(files, built.nr_states), first_choice, first_outcome, next_state, probability, rewards)


def as_mask(bits: Any) -> Bools:
    """From Storm's `BitVector`."""
    mask = np.zeros(bits.size(), np.bool_)
    mask[np.fromiter(bits, np.int64, bits.get_number_of_set_bits())] = True
    return mask


def _plain_copy(built: Any, names: list[str], with_valuations: bool = False) -> Any:
    """No labels, and the reward structures as r0, r1, ...: the exports do not keep every name apart."""
    number, labeling = stormpy.Rational if built.is_exact else float, stormpy.models.StateLabeling(built.nr_states)
    labeling.add_label("init")
    structures = built.reward_models
    parts = stormpy.models.SparseModelComponents[number](
        built.transition_matrix, labeling, {f"r{place}": structures[name] for place, name in enumerate(names)}
    )
    if with_valuations and built.has_state_valuations():
        parts.state_valuations = built.state_valuations
    return type(built)(parts)


def _umb_files(built: Any, path: Path) -> dict[str, bytes]:
    """UMB is a tar archive of little-endian arrays. Storm cannot write rationals to it."""
    options = stormpy.io.UmbExportOptions()
    options.compression = stormpy.io.CompressionMode.NO_COMPRESSION
    options.value_type = stormpy.io.UmbExportValueType.DOUBLE
    stormpy.io.export_to_umb(built, path, options=options)
    with tarfile.open(path) as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    path.unlink()
    return files


def _variables(files: dict[str, bytes], states: int) -> dict[str, NDArray[Any]]:
    """The whole numbers and booleans. A state's values are packed bit to bit, lowest first."""
    if not (packed := files.get("valuations/states/valuations.bin")):
        return {}
    (layout,) = json.loads(files["index.json"])["valuations"]["states"]["classes"]
    octets = np.frombuffer(packed, np.uint8).reshape(states, -1).T.copy()
    variables, first = {}, 0
    for variable in layout["variables"]:
        first += variable.get("is-optional", False)
        size = variable.get("padding") or variable["type"]["size"]
        if (kind := variable.get("type", {}).get("type")) in ("bool", "uint", "int"):
            values = _bits(octets, first, size)
            if kind == "int":
                values = values.astype(np.int64) << (64 - size) >> (64 - size)
            if offset := variable.get("offset"):
                values = values.astype(np.int64) + offset
            variables[variable["name"]] = values != 0 if kind == "bool" else values
        first += size
    return variables


def _bits(octets: NDArray[np.uint8], first: int, size: int) -> NDArray[Any]:
    kind = np.min_scalar_type(2**size - 1)
    values = (octets[first // 8] >> first % 8).astype(kind)
    for octet in range(first // 8 + 1, (first + size + 7) // 8):
        values |= octets[octet].astype(kind) << (8 * octet - first)
    return values & (2**size - 1)


def _floats(data: bytes, denominator: int | None) -> Coded:
    floats = np.frombuffer(data, "<f8")
    values = np.unique(floats)
    return Coded([meant(value, denominator) for value in values.tolist()], np.searchsorted(values, floats))


def _rationals(
    built: Any, names: list[str], wanted: Iterable[tuple[str, str]], path: Path
) -> tuple[Coded, dict[tuple[str, str], Coded]]:
    options = stormpy.io.DirectEncodingExporterOptions()
    options.allow_placeholders = False
    stormpy.io.export_to_drn(built, path, options=options)
    text = path.read_bytes()
    path.unlink()
    order = text.partition(b"@reward_models")[2].partition(b"@")[0].decode().split()
    lists = {kind: _matches(_DRN_REWARDS[kind], text) for kind in {kind for _, kind in wanted}}
    rewards = {}
    for name, kind in wanted:
        place = order.index(f"r{names.index(name)}")
        rewards[name, kind] = Coded([Fraction(row.split(",")[place]) for row in lists[kind].values], lists[kind].code)
    texts, code = _matches(_DRN_PROBABILITY, text)
    return Coded(list(map(Fraction, texts)), code), rewards


def _matches(pattern: re.Pattern[bytes], text: bytes) -> Coded:
    """A chunk of lines at a time, so that only the distinct matches are kept."""
    codes: defaultdict[bytes, int] = defaultdict(count().__next__)
    parts, start = [], 0
    while start < len(text):
        end = text.find(b"\n", start + _CHUNK)
        end = len(text) if end < 0 else end
        parts.append(np.fromiter(map(codes.__getitem__, pattern.findall(text, start, end)), np.int64))
        start = end
    return Coded([match.decode() for match in codes], np.concatenate(parts))
