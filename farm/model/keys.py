"""Reading hand-typed tables, with errors that name the key and the nearest valid one."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from farm.errors import InputError

Parser = Callable[[Any], Any]

MAX_FILE_LENGTH = 256_000_000


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put `place` in front of the reason why a value was refused."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        with path.open(encoding="utf-8-sig", errors=errors) as stream:
            content = stream.read(MAX_FILE_LENGTH + 1)
        if len(content) > MAX_FILE_LENGTH:
            raise ValueError(f"the file is longer than the limit of {MAX_FILE_LENGTH:,} characters")
        return content.replace("\N{NO-BREAK SPACE}", " ")  # As pasted from a web page.
    except OSError as error:
        raise ValueError(f"cannot read the file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8") from error


def parse_json(content: str) -> Any:
    """As `json.loads`, but a key that an object has twice is an error."""
    sizes: list[int] = []

    def note_size(table: dict[str, Any]) -> dict[str, Any]:
        sizes.append(len(table))
        return table

    try:
        document = json.loads(content, object_hook=note_size)
        # Checking every object is slow, so do it only if the text may have more keys than we got.
        key_ends = (content.count(f"{before}:") for before in '" \t\n\r')
        if sum(sizes) < content.count(":") and sum(sizes) < sum(key_ends):
            json.loads(content, object_pairs_hook=_refuse_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from error
    return document


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"{repeated} is given twice")


def spelled(word: Any, valid: Collection[str], kind: str) -> str:
    """The member of `valid` that `word` is, whatever its case, hyphens and underscores."""
    by_letters = {_letters(name): name for name in valid}
    if _letters(word) in by_letters:
        return by_letters[_letters(word)]
    nearest = get_close_matches(_letters(word), by_letters, 1, 0.5)
    hint = f"did you mean {by_letters[nearest[0]]!r}?" if nearest else f"use {', '.join(valid)}"
    raise InputError(f"unknown {kind} {word!r}; {hint}")


def one_of(*valid: str) -> Parser:
    return lambda word: spelled(word, valid, "choice")


def optional(parse: Parser) -> Parser:
    return lambda value: None if value is None else parse(value)


def instance_of(kinds: Any, names: str) -> Parser:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds):
            raise ValueError(f"expected a {names}, not {type(value).__name__}")
        return value

    return check


def yes_or_no(value: Any) -> bool:
    return spelled(value, ("true", "false", "yes", "no"), "choice") in ("true", "yes")


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, not {value!r}")
    return value.strip()


def list_of(parse: Parser) -> Parser:
    def parse_all(values: Any) -> tuple[Any, ...]:
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise ValueError("expected a list in square brackets")
        parsed: list[Any] = []
        try:
            for value in values:
                parsed.append(parse(value))
        except ValueError as error:
            raise ValueError(f"entry {len(parsed) + 1}: {error}") from error
        return tuple(parsed)

    return parse_all


def version(newest: int) -> Parser:
    def parse(value: Any) -> None:
        if str(value).removesuffix(".0") not in map(str, range(1, newest + 1)):
            raise ValueError(f"this release reads up to version {newest}, not {value!r}")

    return parse


def read_table(
    table: Any, parsers: Mapping[str, Parser], required: Collection[str] = (), **defaults: Any
) -> dict[str, Any]:
    """Parse each value of a table with the parser of its key."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table with keys such as {', '.join([*parsers][:3])}")
    values: dict[str, Any] = {}
    if "version" in table:  # A newer file's version must be the complaint, not one of its new keys.
        table = {"version": None, **table}
    for typed, value in table.items():
        key = typed if typed in parsers else spelled(typed, parsers, "key")
        if key in values:
            raise InputError(f"{key} is given twice")
        try:
            values[key] = parsers[key](value)
        except ValueError as error:
            raise InputError(f"{key}: {error}") from error
    for key in required:
        if key not in values:
            raise InputError(f"the key {key!r} is missing")
    return defaults | values


def _letters(word: Any) -> str:
    return re.sub(r"[-_\s]", "", str(word).lower())
