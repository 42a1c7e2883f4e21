"""Saying what a file is, when it is not a model that we read."""

from pathlib import Path

from dp.errors import InputError
from refcvar.readers.model_csv import REQUIRED, column_names
from refcvar.readers.sheet import has_header

_TABLES = ("", ".csv", ".tsv", ".txt", ".tab", ".dat")
_READ = "give a CSV table, or a PRISM (.prism, .nm, .pm), JANI (.jani) or DRN (.drn) model"
_DISCRETE = "give an MDP or a DTMC"
_KINDS = {
    ".pctl .props .prop .prctl .csl": "a file of properties, not a model; give the model, and its goal as `target=`",
    ".sm .ctmc": f"a PRISM file of the model type CTMC; {_DISCRETE}",
    ".ma .imca": f"a Markov automaton; {_DISCRETE}",
    ".pomdp .pomdpx": f"a POMDP; {_DISCRETE}",
    ".pta": f"a probabilistic timed automaton (PTA); {_DISCRETE}",
    ".smg": f"a stochastic game; {_DISCRETE}",
    ".tra .sta .lab .srew .trew .rew .chlab": "part of an explicit PRISM export; give the PRISM model, or a DRN export",
    ".umb": "a UMB archive; export the model as DRN",
    ".modest": "a Modest model; convert it to JANI",
    ".xlsx .xlsm .xlsb .xls .ods .numbers": "a spreadsheet; save its table as 'CSV UTF-8'",
    ".json": f"a JSON file; {_READ}",
    ".parquet .feather .arrow": "a data frame; read it with pandas, and give it to refcvar.from_frame",
    ".npy .npz .mat .h5 .hdf5": "a file of arrays; read them, and give them to refcvar.from_arrays",
    ".pkl .pickle": f"a Python pickle, which is never opened; {_READ}",
    ".zip .gz .xz .bz2 .tar .tgz .7z": "an archive; unpack it",
}
_BEGINNING = 100_000


def check_kind(path: Path) -> None:
    """For a file that could not be read as a table. One with a table's header is a table, whatever its name."""
    try:
        with path.open("rb") as file:
            text = file.read(_BEGINNING).decode("utf-8-sig", errors="replace")
    except OSError:
        return
    if has_header(text, column_names({}), REQUIRED):
        return
    suffix = path.suffix.lower()
    for suffixes, kind in _KINDS.items():
        if suffix in suffixes.split():
            raise InputError(f"{path.name} is {kind}") from None
    for mark, ending in (("endmodule", ".prism"), ('"jani-version"', ".jani"), ("@nr_states", ".drn")):
        if mark in text:
            raise InputError(f"{path.name} looks like a {ending[1:].upper()} model; end its name in {ending}") from None
    if suffix not in _TABLES:
        raise InputError(
            f"{path.name} has the unknown extension {suffix}, and no header with {', '.join(REQUIRED)}; {_READ}"
        ) from None
