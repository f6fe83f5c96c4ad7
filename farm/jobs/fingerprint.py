"""A short hash of an item. Unlike a plain pickle, it is the same in every run of a program."""

import pickle
from hashlib import blake2b
from types import FunctionType, SimpleNamespace
from typing import Any

from farm.errors import InputError

SIZE = 8


def fingerprint(item: Any) -> bytes:
    if type(item) in (int, float, str):
        return blake2b(ascii(item).encode(), digest_size=SIZE).digest()
    try:
        try:
            return _hash(item, remember=False)
        except ValueError, RecursionError:  # The item contains itself.
            return _hash(item, remember=True)
    except Exception as error:
        raise InputError(f"resume needs items that can be pickled: {error}") from error


def _hash(item: Any, remember: bool) -> bytes:
    digest = blake2b(digest_size=SIZE)
    pickler = _StablePickler(SimpleNamespace(write=digest.update), 4)
    pickler.fast = not remember  # A memo tells equal objects from identical ones.
    pickler.dump(item)
    return digest.digest()


class _StablePickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):  # whose order changes from run to run
            return b"".join(sorted(map(fingerprint, value)))
        if isinstance(value, FunctionType):
            bound = [cell.cell_contents for cell in value.__closure__ or ()]
            data = [each for each in bound if not isinstance(each, FunctionType)]
            return value.__qualname__, value.__defaults__, data
        return value.__qualname__ if isinstance(value, type) else None
