"""The layout of a command's help: its examples, and then its flags in groups."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from typer.core import TyperCommand

_VALUE_NAMES = {"int": "N", "float": "NUMBER", "path": "FILE", "str": "TEXT"}


def help_page[Function: Callable[..., Any]](
    examples: Sequence[str], groups: Mapping[str, str] | None = None
) -> Callable[[Function], Function]:
    """Decorate a `command` with what its help shows besides its docstring.

    `groups` maps each heading to its flags, as in {"Rarely needed": "--seed --threads"}, in the
    order of the page. The flags that it does not name come first, under "Options".
    """

    class Page(TyperCommand):
        def collect_usage_pieces(self, ctx: Any) -> list[str]:
            pieces = super().collect_usage_pieces(ctx)
            return [piece[1:-1] if piece.startswith("{") else piece for piece in pieces]

        def format_options(self, ctx: Any, formatter: Any) -> None:
            with formatter.section("Examples" if len(examples) > 1 else "Example"):
                for example in examples:  # Not wrapped, so that they can be pasted.
                    formatter.write(f"  {example}\n")
            for heading, parameters in _grouped(self.get_params(ctx), groups or {}).items():
                if rows := [_row(each, ctx) for each in parameters if not each.hidden]:
                    with formatter.section(heading):
                        formatter.write_dl(rows)

    def decorate(command: Function) -> Function:
        vars(command)["page"] = Page
        return command

    return decorate


def _grouped(parameters: list[Any], groups: Mapping[str, str]) -> dict[str, list[Any]]:
    by_flag = {flag: each for each in parameters for flag in each.opts}
    named = {title: [by_flag[flag] for flag in flags.split()] for title, flags in groups.items()}
    others = [each for each in parameters if not any(each in group for group in named.values())]
    return {
        "Arguments": [each for each in others if each.param_type_name == "argument"],
        "Options": [each for each in others if each.param_type_name == "option"],
        **named,
    }


def _row(parameter: Any, ctx: Any) -> tuple[str, str]:
    """A flag and its help, without Typer's notation: `<int range>`, `2<=x<=256`, `(default)`."""
    flag = parameter.get_help_record(ctx)[0]
    flag = re.sub(r"<(.*?)( range)?>", lambda kind: _VALUE_NAMES.get(kind[1], kind[1]), flag)
    remarks = []
    if getattr(parameter.type, "max", None) is not None and parameter.type.min is not None:
        remarks.append(f"{parameter.type.min:,} to {parameter.type.max:,}")
    default = getattr(parameter.default, "value", parameter.default)  # An enum has a value.
    if isinstance(parameter.show_default, str):
        remarks.append(f"default: {parameter.show_default}")
    elif parameter.show_default and default is not False and default not in (None, "", ()):
        remarks.append(f"default: {default}")
    if parameter.required and parameter.param_type_name == "option":
        remarks.append("required")
    return flag, (parameter.help or "") + f"  [{'; '.join(remarks)}]" * bool(remarks)
