"""Pickling what a script or a notebook defines, where cloudpickle alone fails or loses something.

A worker cannot import such definitions, so they are sent by value. Each `reduce` function returns
a tuple in the form of `__reduce__`.
"""

import annotationlib
import functools
import marshal
import os
import sys
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, NewType, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary, WeakSet

type Reduced = Any

_classes_defined_here: WeakSet[type] = WeakSet()
_classes_received: WeakSet[type] = WeakSet()

# Objects that are compared by identity. A token lets each process keep a single copy of one.
_tokens: dict[object, bytes] = {}
_by_token: dict[bytes, object] = {}


def reduce_function(function: FunctionType, by_cloudpickle: Callable[[Any], Reduced]) -> Reduced:
    try:
        reduced = by_cloudpickle(function)
    except Exception:  # An annotation may use a name that exists only for type checkers.
        reduced = by_cloudpickle(_with_forward_references(function))
    if reduced is not NotImplemented:
        slots = reduced[2][1]
        used = slots["__globals__"] = {
            name: _imported(value) for name, value in slots["__globals__"].items()
        }
        if packages := [value for value in used.values() if type(value) is ModuleType]:
            names = set(_names_in(function.__code__))
            for package in packages:
                slots["_cloudpickle_submodules"] += _submodules(package.__name__, names)
    return reduced


def _with_forward_references(function: FunctionType) -> FunctionType:
    defaults, closure = function.__defaults__, function.__closure__
    copy = FunctionType(
        function.__code__, function.__globals__, None, defaults, closure, function.__kwdefaults__
    )
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__annotations__ = annotationlib.get_annotations(function, format=Format.FORWARDREF)
    return copy


def _imported(value: Any) -> Any:
    """Carry out a lazy import. One that fails must raise its error only in a task that uses it."""
    if type(value) is not LazyImportType:
        return value
    try:
        return value.resolve()
    except Exception as error:
        return _FailingImport(error)


class _FailingImport:
    """Is unpickled as a lazy import that raises `error`."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> Reduced:
        return _failing_import, (self._error,)


def _failing_import(error: Exception) -> Any:
    def fail(*arguments: object) -> None:
        raise error

    names = {"__builtins__": {"__import__": fail, "__lazy_import__": __lazy_import__}}
    exec("lazy import of_the_script", names)
    return names["of_the_script"]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _submodules(package: str, names: set[str]) -> Iterator[ModuleType]:
    """The modules that code with these names may reach as `package.name`, for a worker to import.

    Cloudpickle misses those of a lazy import, and those that only an inner function uses.
    """
    prefix = f"{package}."
    pending = [f"{path}." for path in sys.lazy_modules.copy() if path.startswith(prefix)]
    for name in names:
        path = prefix + name
        if path in sys.modules or any(each.startswith(f"{path}.") for each in pending):
            with suppress(Exception):
                yield import_module(path)
                yield from _submodules(path, names)


def reduce_class(kind: type, by_cloudpickle: Callable[[Any], Reduced]) -> Reduced:
    reduced = by_cloudpickle(kind)
    if reduced is NotImplemented or len(reduced) < 6:
        return reduced
    if kind not in _classes_received:
        _classes_defined_here.add(kind)
    make, arguments, state, *_, set_state = reduced
    if vars(kind).get("__annotate_func__"):  # Cloudpickle drops annotations that nobody has read.
        state[0]["__annotations__"] = annotationlib.get_annotations(kind, format=Format.FORWARDREF)
    return make, arguments, (set_state, state), None, None, _set_class_state


def _set_class_state(kind: type, packed: tuple[Callable[[type, Any], None], Any]) -> None:
    """Leave a class alone when it returns to its own process with a result.

    Its methods would otherwise be replaced by copies, which no longer see the script's globals.
    """
    if kind not in _classes_defined_here:
        _classes_received.add(kind)
        set_state, state = packed
        set_state(kind, state)


def _reduce_named(value: Any) -> Reduced:
    """A sentinel, or an object of `typing`, which pickle would look up by its name."""
    name, kind = value.__name__, type(value)
    module = value.__module__ != "__main__" and sys.modules.get(value.__module__)
    if module and getattr(module, name, None) is value:
        return name
    token = _tokens.setdefault(value, os.urandom(16))
    _by_token[token] = value
    if kind is TypeAliasType:  # Its value may refer to the alias, and so is set afterwards.
        scope: dict[str, Any] = {}
        meaning = annotationlib.call_evaluate_function(value.evaluate_value, Format.FORWARDREF)
        making = token, _alias, name, [each.__name__ for each in value.__type_params__], scope
        return _single_copy, making, (scope, meaning), None, None, _set_alias
    if kind is TypeVar and value.evaluate_bound:
        bound = annotationlib.call_evaluate_function(value.evaluate_bound, Format.FORWARDREF)
        return _single_copy, (token, functools.partial(TypeVar, bound=bound), name)
    details = [value.__supertype__] if kind is NewType else getattr(value, "__constraints__", ())
    return _single_copy, (token, kind, name, *details)


def _single_copy(token: bytes, make: Callable[..., object], *arguments: object) -> object:
    if token not in _by_token:
        _by_token[token] = make(*arguments)
        _tokens[_by_token[token]] = token
    return _by_token[token]


def _alias(name: str, parameters: list[str], scope: dict[str, Any]) -> TypeAliasType:
    """Only the `type` statement makes an alias whose value is looked up later."""
    brackets = f"[{', '.join(parameters)}]" if parameters else ""
    exec(f"type {name}{brackets} = __meaning__", scope)
    return scope[name]


def _set_alias(alias: TypeAliasType, packed: tuple[dict[str, Any], Any]) -> None:
    scope, scope["__meaning__"] = packed


def _reduce_cached_function(function: Any) -> Reduced:
    if function.__module__ != "__main__" and "<" not in function.__qualname__:
        return function.__qualname__
    return _cached, (function.__wrapped__, function.cache_parameters())


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


REDUCERS: dict[type, Callable[[Any], Reduced]] = {
    # Cloudpickle drops the name of the code's file, which a traceback needs.
    CodeType: lambda code: (marshal.loads, (marshal.dumps(code),)),
    # A forward reference holds all of the script's global variables, however large.
    ForwardRef: lambda it: (ForwardRef, (it.__forward_arg__,)),
    type(functools.cache(abs)): _reduce_cached_function,
    functools.cached_property: lambda it: (type(it), (it.func,), {"attrname": it.attrname}),
    WeakKeyDictionary: lambda it: (WeakKeyDictionary, (dict(it),)),  # in singledispatch
} | dict.fromkeys(
    (sentinel, NewType, TypeAliasType, TypeVar, ParamSpec, TypeVarTuple), _reduce_named
)
