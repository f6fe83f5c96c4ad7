"""The layout of a command's help: its examples, and then its flags in groups."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from typer.core import TyperCommand

Function = TypeVar("Function", bound=Callable[..., Any])


def help_page(
    examples: Sequence[str], groups: Mapping[str, str] | None = None
) -> Callable[[Function], Function]:
    """Decorate a `command` with what its help shows besides its docstring.

    `groups` maps each heading to its flags, as in {"Rarely needed": "--seed --threads"}, in the
    order of the page. The flags that it does not name come first, under "Options".
    """

    class Page(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            with formatter.section("Examples" if len(examples) > 1 else "Example"):
                for example in examples:  # Not wrapped, so that they can be pasted.
                    formatter.write(f"  {example}\n")
            for heading, parameters in _grouped(self.get_params(ctx), groups or {}).items():
                if rows := list(filter(None, (each.get_help_record(ctx) for each in parameters))):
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
