"""The `mdpl` command group and the entry point."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any, override

import click

from mdpl.cli import console
from mdpl.support.errors import MdplError, OptionError

# The command NAME is the function NAME of the module mdpl.cli.NAME, imported on first use.
COMMAND_GROUPS = {
    "Write a model": ["examples", "check", "watch", "lsp", "convert"],
    "Solve and analyze": ["solve", "evaluate", "analyze", "sweep"],
    "Learn from experience": ["simulate", "learn"],
    "Make figures and slides": ["draw", "explain", "steps"],
    "Teach a class": ["sheet", "grade", "diff"],
}
COMMANDS = [name for names in COMMAND_GROUPS.values() for name in names]


class LazyCommandGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            self.commands = {name: click.Command(name) for name in COMMANDS}  # for suggestions
            return None
        command: click.Command = getattr(importlib.import_module(f"mdpl.cli.{cmd_name}"), cmd_name)
        return command

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, COMMANDS))
        for title, names in COMMAND_GROUPS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            rows = [
                (command_name.ljust(name_width), command.get_short_help_str(sys.maxsize))
                for command_name, command in commands
                if command
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        """Run the command of `ctx`. Print any exception; exit with 2 for a usage error, else 1."""
        try:
            with console.show_progress():
                return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError:
            raise
        except Exception as error:
            if not isinstance(error, MdplError) and os.environ.get("MDPL_DEBUG"):
                raise
            console.print_error(_convert_exception(error))
            sys.exit(2 if isinstance(error, OptionError) else 1)


def _convert_exception(error: Exception) -> MdplError:
    if isinstance(error, MdplError):
        return error
    if isinstance(error, MemoryError):
        return MdplError("out of memory: an allocation for this model failed")
    if isinstance(error, OSError):
        return MdplError(str(error.strerror or error))
    return MdplError(
        f"internal error in mdpl ({type(error).__name__}: {error})",
        hint="please report this with the model file; MDPL_DEBUG=1 prints the traceback",
    )


@click.group("mdpl", cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mdpl", message="mdpl %(version)s")
def mdpl() -> None:
    """Solve, draw and learn Markov decision processes written in short .mdp files.

    \b
    Example:
      mdpl examples student > student.mdp
      mdpl solve student.mdp --gamma 0.9
    """


def main() -> None:
    # Garbage collection passes over the imported modules, at import and at exit, slow a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    console.configure_streams()
    mdpl(prog_name="mdpl")
