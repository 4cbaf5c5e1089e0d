"""The `mdpl examples` command."""

import click

from mdpl.cli import console, options
lazy from mdpl.api.examples import list_example_names, read_example_summary, read_example_text


def _complete_example_name(ctx: click.Context, param: click.Parameter, prefix: str) -> list[str]:
    return [name for name in list_example_names() if name.startswith(prefix)]


@options.command()
@click.argument("name", required=False, shell_complete=_complete_example_name)
def examples(name: str | None) -> None:
    """List the bundled examples, or print one.

    \b
    Example:
      mdpl examples gambler > gambler.mdp
    """
    if name is not None:
        console.write_stdout([read_example_text(name)], force_utf8=True)
    else:
        names = list_example_names()
        name_width = max(map(len, names))
        console.write_stdout(
            f"{name:{name_width}}  {read_example_summary(name)}\n" for name in names
        )
