"""Telling a slip of the pen from a name that was meant.

A mistyped next state has no rows, so it would end the episode for free, and a mistyped state loses its actions.
Names that differ in a number or in a short tag (s1 and s11, room_a and room_b) are never slips.
"""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dp.model import Model
from dp.numerics.arrays import Bools, Ints

_KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm"
_END_WORDS = re.compile(
    "end|ends|done|over|out|off|stop|halt|exit|quit|goal|home|sink|trap|hole|pit|final|finish|terminal|win|wins|won|"
    "lose|loss|lost|tie|draw|dead|died|fail|fall|fell|crash|ruin|broke|bust|sold|paid|left|gone|safe|pass|full|empty"
)
_WORD = re.compile(r"[A-Z]{2,30}(?![a-z])|[A-Z]?[^\W\d_A-Z]{1,30}")  # 'roomA' is 'room' with a tag.
# Past these counts, a program made the names.
_MOST_WORDS, _MOST_SLIPS = 10_000, 5
_FOLDED_AWAY = bytes(set(range(128)) - set(f"{string.ascii_lowercase}123456789\n".encode()))
_BETWEEN_WORDS = str.maketrans(dict.fromkeys(string.digits + string.punctuation, " "))


def mistyped_ends(model: Model, unlisted: Bools) -> list[tuple[int, int]]:
    """End states that are nearly the name of another state, each with that state. The `unlisted` had no rows."""
    entries = np.bincount(model.transitions.next_state, minlength=len(model.states))
    ends, others = np.flatnonzero(unlisted & (entries > 0)), np.flatnonzero(~model.ends)
    names = _names(model) if len(ends) else []
    if all(name.isdigit() and (name[0] != "0" or name == "0") and name.isascii() for name in names):
        return []  # Numbered states have no spelling.
    return _respelled(names, ends, others) or _mistyped(names, ends, others, _entries(model))


def mistyped_sources(model: Model) -> list[tuple[int, int]]:
    """States that nothing leads to, each with a state of nearly its name that lacks all of its actions."""
    entries = _entries(model)
    strays, others = np.flatnonzero(~model.ends & (entries == 0)), np.flatnonzero(~model.ends & (entries > 0))
    slips = _mistyped(_names(model), strays, others, entries) if len(strays) else []
    return [(stray, state) for stray, state in slips if not (model.legal[stray] & model.legal[state]).any()]


def _names(model: Model) -> list[str]:
    return [str(label).replace("\n", " ") for label in model.states]


def _entries(model: Model) -> Ints:
    """How many rows of other states lead to each state. A start, or the first row's state, counts for one."""
    after = model.transitions.next_state
    moves = after != np.repeat(np.arange(len(model.states)), np.diff(model.state_first_outcome))
    return np.bincount(np.r_[after[moves], np.union1d(model.start_states, 0)], minlength=len(model.states))


def _without_case(text: str) -> str:
    return re.sub("[\xad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text).casefold())


def _without_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text).replace("\N{MINUS SIGN}", "-"))


def _without_rounding(text: str) -> str:
    """0.1 + 0.2 as 0.3, and 1 - 0.8 - 0.2 as 0."""
    return re.sub(r"-?\b\d+\.\d{12,}(e[-+]\d+)?", lambda number: f"{round(float(number[0]), 14) + 0.0:.7g}", text)


def _without_padding(text: str) -> str:
    """'01', '1.0', '1.' and '1,0' as 1, and '2.50' as 2.5."""
    text = re.sub(r"(\.\d*[1-9])0+\b|\.0*(?!\w)|(?m:,0+$)", r"\1", text)
    return re.sub(r"(?<![\d.])0+(?=\d)", "", text)


def _without_grouping(text: str) -> str:
    """'1,000' and '1 000' as 1000, '0,5' as 0.5, and a date's slashes as dashes."""
    text = re.sub(r"(?m)^-?\d{1,3}([, ]\d{3})+$", lambda number: re.sub("[, ]", "", number[0]), text)
    return re.sub(r"(?m)^(-?\d+),(\d*[1-9])$", r"\1.\2", text).replace("/", "-")


def _without_separators(text: str) -> str:
    """One between two digits stays, as in '1 11' and '11 1', and so does a minus sign."""
    text = re.sub(r"(?m)^['\"](.*)['\"]$", r"\1", text.replace("\t", " "))
    return re.sub(r"(?m)(?<!\d) +| +(?!\d)|(?<=[a-z])[-_](?=[a-z])|(?<=[a-z])_(?=\d)|[.,;]$", "", text)


_FOLDS: tuple[Callable[[str], str], ...] = (
    _without_case, _without_accents, _without_rounding, _without_grouping, _without_padding, _without_separators,
)  # fmt: skip


def _respelled(names: Sequence[str], ends: Ints, others: Ints) -> list[tuple[int, int]]:
    """Ends that are another state written another way. A difference that tells two states with rows apart is meant."""
    text, count = _lines(names, np.r_[others, ends]), len(others)
    if not _may_meet(text, count):
        return []
    for fold in _FOLDS:
        if (folded := fold(text)) == text:
            continue
        lines = folded.split("\n")
        states = dict(zip(lines, others.tolist(), strict=False))
        if len(states) == count:
            text = folded
            if pairs := [(end, states[n]) for end, n in zip(ends.tolist(), lines[count:], strict=True) if n in states]:
                return pairs
    return []


def _may_meet(text: str, count: int) -> bool:
    """Whether any choice of folds could make one of the later lines equal to one of the first `count`.

    Folds are slow, so they are tried on the few lines that have the same letters and digits, 0 apart, as a later one.
    """
    plain = text.lower() if text.isascii() else _without_accents(_without_case(text))
    if re.search(r"\.\d{12}", plain):  # Only rounding changes those.
        return True
    keys = plain.encode("ascii", "ignore").translate(None, _FOLDED_AWAY).split(b"\n")
    near = np.flatnonzero(np.fromiter(map(set(keys[count:]).__contains__, keys), bool))
    if not (first := int(np.count_nonzero(near < count))) or 10 * len(near) > len(keys):
        return first > 0
    texts = {_lines(text.split("\n"), near)}
    for fold in _FOLDS:
        texts |= set(map(fold, texts))
    return any(set(lines[:first]) & set(lines[first:]) for lines in (one.split("\n") for one in texts))


def _lines(names: Sequence[str], states: Ints) -> str:
    return "\n".join(map(names.__getitem__, states.tolist()))


def _mistyped(names: Sequence[str], suspects: Ints, others: Ints, entries: Ints) -> list[tuple[int, int]]:
    """Suspects that are one of the others but for one word, which none of the others uses."""
    known, unknown = _words(names, others), _words(names, suspects)
    if len(known) + len(unknown) > _MOST_WORDS:
        return []
    meant = {typed: words for typed, words in _near_words(unknown - known, known) if words}
    if not meant:
        return []
    states = {names[state].casefold(): state for state in others.tolist()}
    slips = {}
    for suspect in suspects.tolist():
        for found in _WORD.finditer(name := names[suspect]):
            for word in meant.get(typed := found[0].casefold(), ()):
                state = states.get(f"{name[: found.start()]}{word}{name[found.end() :]}".casefold())
                if state is not None and _is_mistyped(typed, word, entries[suspect], entries[state]):
                    slips[typed] = suspect, state
    return list(slips.values()) if len(slips) <= _MOST_SLIPS else []


def _words(names: Sequence[str], states: Ints) -> set[str]:
    pieces = set(_lines(names, states).translate(_BETWEEN_WORDS).split())  # They repeat, so few are left to search.
    return set(map(str.casefold, _WORD.findall(" ".join(pieces))))


def _near_words(typed: set[str], known: set[str]) -> Iterator[tuple[str, list[str]]]:
    """The known words near each typed one. Codes such as HHT are left out: they have few letters or many neighbours."""
    index = defaultdict(set)
    for word in known:
        for key in _shortened(word):
            index[key].add(word)

    def near(word: str) -> set[str]:
        return set().union(*(index.get(key, ()) for key in _shortened(word)))

    for word in sorted(typed):
        yield word, [other for other in sorted(near(word)) if len(set(other)) > 2 and len(near(other)) <= 2]


def _shortened(word: str) -> set[str]:
    """The word, and the word less any one letter. Words that are one slip apart share one of these."""
    return {word[:place] + word[place + 1 :] for place in range(len(word) + 1)}


def _is_mistyped(typed: str, word: str, typed_entries: int, word_entries: int) -> bool:
    ending = _END_WORDS.fullmatch(typed)
    if not word_entries:  # Nothing leads to the rows under `word`, which is strong evidence.
        return not _is_next_in_series(typed, word) and (typed[0] == word[0] or not ending)
    grown = typed[:-1] == word and typed[-1] not in ("s", word[-1])  # As 'close' leads to 'closed'.
    return not (ending or grown) and typed_entries <= word_entries + 1 and is_slip(typed, word)


def _is_next_in_series(typed: str, word: str) -> bool:
    return typed[:-1] == word[:-1] and ord(typed[-1]) == ord(word[-1]) + 1


def is_slip(typed: str, word: str) -> bool:
    """Whether a letter was dropped, added, moved or changed. Short words often differ so, and get less doubt."""
    if typed == word or _shortened(typed).isdisjoint(_shortened(word)):
        return False
    length, same_initial = max(len(typed), len(word)), typed[:1] == word[:1]
    if len(typed) != len(word):
        return length >= (4 if same_initial else 5)
    if sorted(typed) == sorted(word):
        return length >= 3
    changed = [a + b for a, b in zip(typed, word, strict=True) if a != b]
    if len(changed) > 1 or _is_next_in_series(typed, word):
        return length >= 8 and len(changed) > 1
    next_key = changed[0] in _KEYBOARD or changed[0][::-1] in _KEYBOARD
    return length >= (4 if same_initial else 6) if next_key else same_initial and length >= 5
