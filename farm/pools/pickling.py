"""Turning functions, items, results and errors into bytes for another process, and back."""

import io
import pickle
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

import cloudpickle

from farm.errors import FarmError
from farm.pools.by_value import REDUCERS, reduce_class, reduce_function

SEPARATE_BYTES = 32_000  # An array of this size is sent from its own memory, without a copy.

Part = Any  # anything that holds bytes


class WorkerTraceback(Exception):
    """The cause of an error that was raised in a worker, which shows where."""


def pack(value: Any) -> list[Part]:
    """A pickle of `value`, and then the memory of its large arrays."""
    arrays: list[Part] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (memory := buffer.raw()).nbytes < SEPARATE_BYTES:
            return True
        arrays.append(memory)
        return False

    return [_dumps(value, is_small), *arrays]


def unpack(parts: Sequence[Part]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def size_of(parts: Sequence[Part]) -> int:
    return sum(map(len, parts))


def why_not_picklable(value: Any) -> str | None:
    try:
        pack(value)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def pack_error(error: BaseException, where: str) -> tuple[bytes, str]:
    """The error with its own type if at all possible, and its traceback as text."""
    text = f"{where}:\n{''.join(traceback.format_exception(error)).rstrip()}"
    if isinstance(error, SystemExit):
        error = FarmError(f"the task called sys.exit({error.code!r})")
    if isinstance(error, Exception):
        for form in (error, _Rebuilt(error)):
            with suppress(Exception):
                copy = pickle.loads(packed := _dumps(form))
                if type(copy) is type(error) and (form is not error or str(copy) == str(error)):
                    return packed, text
    return pickle.dumps(FarmError(f"the task raised {error!r}")), text


def unpack_error(packed: bytes, text: str) -> BaseException:
    try:
        error = pickle.loads(packed)
    except Exception:  # Its class may exist only on the worker.
        error = FarmError(text.splitlines()[-1])
    error.__cause__ = WorkerTraceback(text)
    return error


def _dumps(value: Any, is_small: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    _Pickler(stream := io.BytesIO(), is_small).dump(value)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, is_small: Callable[..., bool] | None) -> None:
        # This is searched for every object, and a dict is many times faster than a ChainMap.
        own, registered = cloudpickle.Pickler.dispatch_table.maps
        self.dispatch_table = registered | own | REDUCERS
        self._array_type = getattr(sys.modules.get("numpy"), "ndarray", None)
        super().__init__(stream, 5, is_small)

    def reducer_override(self, value: Any) -> Any:
        if type(value) is self._array_type and value.nbytes < SEPARATE_BYTES:
            return _reduce_small_array(value)
        if type(value) is FunctionType:
            return reduce_function(value, super().reducer_override)
        if issubclass(type(value), type):
            return reduce_class(value, super().reducer_override)
        return NotImplemented


def _reduce_small_array(array: Any) -> Any:
    """This takes less than half the time of NumPy's own form, which also covers rarer arrays."""
    if array.flags.c_contiguous and array.dtype.kind in "biufc":
        return type(array), (array.shape, array.dtype, bytearray(array.tobytes()))
    return array.__reduce__()


class _Rebuilt:
    """Pickles an error without its `__init__`, which often takes other arguments than `args`."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self._error
        arguments = [repr(value) if why_not_picklable(value) else value for value in error.args]
        state = {key: value for key, value in vars(error).items() if not why_not_picklable(value)}
        return _rebuild, (type(error), tuple(arguments), state)


def _rebuild(kind: type[Exception], arguments: tuple[Any, ...], state: dict[str, Any]) -> Exception:
    error = kind.__new__(kind, *arguments)
    error.args = arguments
    vars(error).update(state)
    return error
