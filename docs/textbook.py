"""`python docs/textbook.py DIRECTORY [NAME...]` runs the commands of docs/textbook.md.

It writes each figure and report into DIRECTORY. NAMEs, such as 6.2, select the commands whose
output file has that prefix.
"""

import contextlib
import re
import shlex
import sys
import time
from pathlib import Path

from mdpl.cli.main import mdpl

ROOT = Path(__file__).resolve().parents[1]
COMMAND_PATTERN = re.compile(r"`mdpl ([^`]+ (?:--plot|-o) [^` ]+)`")


def list_commands() -> list[list[str]]:
    """Return the arguments of each command on the page. The last is its output file."""
    page = (ROOT / "docs" / "textbook.md").read_text(encoding="utf-8")
    return list(map(shlex.split, COMMAND_PATTERN.findall(page)))


def run_command(arguments: list[str], output_directory: Path) -> None:
    output_path = output_directory / arguments[-1]
    report_flags = ["-o", str(output_path.with_suffix(".txt"))] if "--plot" in arguments else []
    with contextlib.chdir(ROOT):
        exit_status = mdpl.main(
            [*arguments[:-1], str(output_path), *report_flags], standalone_mode=False
        )
    if exit_status:
        sys.exit(exit_status)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    output_directory, prefixes = Path(sys.argv[1]).resolve(), tuple(sys.argv[2:]) or ""
    output_directory.mkdir(parents=True, exist_ok=True)
    for arguments in list_commands():
        if arguments[-1].startswith(prefixes):
            start_time = time.perf_counter()
            run_command(arguments, output_directory)
            print(f"{arguments[-1]}: {time.perf_counter() - start_time:.1f} s", flush=True)


if __name__ == "__main__":
    main()
