"""The errors that users are shown as one line, without a traceback."""

import operator


class FarmError(Exception):
    """A job could not be finished. Commands exit with status 1."""

    exit_status = 1


class InputError(FarmError, ValueError):
    """A file, an argument or the way the job was launched is wrong. Commands exit with status 2."""

    exit_status = 2


def check_whole(name: str, value: int, lowest: int, highest: int) -> int:
    """Return `value` as an int, or refuse it if it is not a whole number within the range."""
    if not (hasattr(value, "__index__") and lowest <= value <= highest):
        raise InputError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value}")
    return operator.index(value)


def missing_extra(need: str, extra: str) -> InputError:
    """The error for a job that needs an optional part of the install."""
    return InputError(f"{need}; in the transputer-farm folder run: pip install '.[{extra}]'")
