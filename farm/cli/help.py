"""The layout of a command's help: its examples, and then its flags in groups."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import click

HELP_FLAGS = {"help_option_names": ["-h", "--help"]}
_VALUE_NAMES = {"INTEGER": "N", "FLOAT": "NUMBER", "PATH": "FILE"}


class Overview(click.Group):
    """Lists the commands in the order in which they were given."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class Page(click.Command):
    """A command whose help shows `examples` after its docstring.

    `groups` maps each heading to its flags, as in {"Rarely needed": "--seed --threads"}, in the
    order of the page. The flags that it does not name come first, under "Options".
    """

    def __init__(
        self, examples: Sequence[str], groups: Mapping[str, str] | None = None, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.examples, self.groups = examples, groups or {}
        self.context_settings = {**HELP_FLAGS, **self.context_settings}
        self.short_help = (self.help or "").partition("\n\n")[0]  # Click would cut it short.

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples" if len(self.examples) > 1 else "Example"):
            for example in self.examples:  # Not wrapped, so that they can be pasted.
                formatter.write(f"  {example}\n")
        if arguments := [each for each in self.params if isinstance(each, click.Argument)]:
            with formatter.section("Arguments"):
                formatter.write_dl([each.get_help_record(ctx) for each in arguments])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        by_flag = {flag: each for each in options for flag in each.opts}
        named = {
            heading: [by_flag[flag] for flag in flags.split()]
            for heading, flags in self.groups.items()
        }
        others = [each for each in options if not any(each in group for group in named.values())]
        for heading, group in {"Options": others, **named}.items():
            with formatter.section(heading):
                formatter.write_dl([_row(each, ctx) for each in group if not each.hidden])


def _row(option: click.Option, ctx: click.Context) -> tuple[str, str]:
    """A flag and its help, without Click's notation: `INTEGER RANGE`, `2<=x<=256`, `[a|b]`."""
    flag = re.sub(r" RANGE$|[][]", "", option.get_help_spec(ctx))
    if not option.metavar:
        flag = re.sub(r"\w+$", lambda name: _VALUE_NAMES.get(name[0], name[0]), flag)
    remarks = []
    if isinstance(option.type, click.IntRange) and None not in (option.type.min, option.type.max):
        remarks.append(f"{option.type.min:,} to {option.type.max:,}")
    default = option.show_default or option.to_info_dict()["default"]
    if default is not None and default is not False:
        remarks.append(f"default: {default}")
    if option.required:
        remarks.append("required")
    return flag, (option.help or "") + f"  [{'; '.join(remarks)}]" * bool(remarks)
