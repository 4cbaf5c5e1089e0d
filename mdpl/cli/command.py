"""The base command class, with argument validation and sectioned help output."""

from pathlib import Path
from typing import Any, override

import click

from mdpl.support.errors import MdplError, OptionError

# ValidatingCommand distinguishes these two by identity.
INPUT_PATH = click.Path(readable=False)
OUTPUT_PATH = click.Path(readable=False)

HELP_COLUMN_WIDTH = 24
# The names of the parameters below each heading of the help. Any other is below "Options".
HELP_SECTIONS = {
    "Options": "",
    "Objective": "gamma horizon average reach avoid minimize property properties",
    "Figure": "plot_path view x y show around action depth highlight hide symbolic panels"
    " reveal shade theme bare size title",
    "Output": "states digits format path output directory",
    "Reading FILE": "constants seed rewards columns layout estimate ignore_observations",
}
SECTION_OF_NAME = {name: title for title, text in HELP_SECTIONS.items() for name in text.split()}


class ValidatingCommand(click.Command):
    """A command that rejects repeated options and unwritable output paths before it runs."""

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the options to `formatter`, grouped by HELP_SECTIONS."""
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in HELP_SECTIONS}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[SECTION_OF_NAME.get(str(parameter.name), "Options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=HELP_COLUMN_WIDTH)

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse `args`, rejecting a repeated single-valued option, which click would accept."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter in occurrences:
            is_single_valued = isinstance(parameter, click.Option) and not (
                parameter.multiple or parameter.is_flag
            )
            if is_single_valued and occurrences.count(parameter) > 1 and not ctx.resilient_parsing:
                raise OptionError(
                    f"{parameter.opts[-1]} is given {occurrences.count(parameter)} times",
                    hint="it takes one value, so pass it once",
                )
        return super().parse_args(ctx, args)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        def collect_paths(path_type: click.Path) -> list[Path]:
            values = (
                ctx.params.get(str(parameter.name))
                for parameter in self.params
                if parameter.type is path_type
            )
            return [Path(value) for value in values if value not in (None, "-")]

        constants = (value for _, value in ctx.params.get("constants", ()))
        input_paths = [*collect_paths(INPUT_PATH), *(x for x in constants if isinstance(x, Path))]
        for path in collect_paths(OUTPUT_PATH):
            reject_input_overwrite(path, *input_paths)
            if not path.parent.is_dir():
                raise MdplError(f"cannot write `{path}`: directory `{path.parent}` does not exist")
        return super().invoke(ctx)


def reject_input_overwrite(output_path: Path, *input_paths: Path) -> None:
    """Raise OptionError if `output_path` is the same file as one of `input_paths`."""
    input_files = [
        file for path in input_paths for file in (path.iterdir() if path.is_dir() else [path])
    ]
    if output_path.is_file() and any(
        path.is_file() and path.samefile(output_path) for path in input_files
    ):
        raise OptionError(
            f"`{output_path}` is an input, so it is not overwritten",
            hint="choose another output path",
        )
