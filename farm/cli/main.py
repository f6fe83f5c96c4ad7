"""The `farm` command: finds the subcommand, and turns errors into one line and an exit status."""

import sys
from importlib import import_module
from importlib.util import find_spec

from farm.errors import FarmError

# Each is a module of this package with a function called `command`.
COMMANDS = ("run", "simulate", "quantize", "video", "paper", "bench", "calibrate", "submit")


def main() -> None:
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: list[str]) -> int:
    """Run one command in this process and return its exit status."""
    import typer

    app = typer.Typer(add_completion=False, rich_markup_mode=None, no_args_is_help=True)
    app.callback(help="A processor farm on MPI, its simulator, and a colour quantizer.")(
        lambda: None
    )
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        if find_spec(f"farm.cli.{name}"):
            app.command(name)(import_module(f"farm.cli.{name}").command)
    try:
        return typer.main.get_command(app).main(arguments, "farm", standalone_mode=False) or 0
    except FarmError as error:
        print(f"farm: {error}", file=sys.stderr)
        return error.exit_status
    except typer.TyperException as error:
        print(f"farm: {error.format_message()}", file=sys.stderr)
        return error.exit_code
