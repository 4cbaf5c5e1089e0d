"""`python -m benchmarks [SUITE ...] [--qvbs DIRECTORY]` runs the named suites, or all of them."""

import argparse
import importlib
from pathlib import Path

# Maps a suite's command-line name to a module whose `main()` prints its tables.
SUITE_MODULES = {
    "solving": "solver_comparison",
    "arrays": "small_arrays",
    "generated": "generated_models",
    "criteria": "criteria",
    "processes": "end_to_end",
    "starting": "startup",
    "scaling": "scalability",
    "writing": "report_output",
    "compiling": "compilation",
    "structure": "structured_models",
    "extensions": "extensions",
    "analysis": "chain_analysis",
    "learning": "learning",
    "commands": "commands",
    "classroom": "classroom",
    "slides": "slides",
    "layout": "layout",
    "reading": "file_formats",
    "agreement": "agreement",
}


def main() -> None:
    suite_names = ", ".join(SUITE_MODULES)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=suite_names)
    parser.add_argument("--qvbs", type=Path, metavar="DIRECTORY", help="solve these QVBS instances")
    arguments = parser.parse_args()
    suites = arguments.suites or ([] if arguments.qvbs else list(SUITE_MODULES))
    if arguments.qvbs and not (arguments.qvbs / "instances.json").is_file():
        parser.error(f"--qvbs must be a directory with instances.json, got {arguments.qvbs}")
    if unknown_names := sorted(set(suites) - set(SUITE_MODULES)):
        parser.error(f"unknown suite {', '.join(unknown_names)}; expected one of {suite_names}")
    for suite in suites:
        importlib.import_module(f"benchmarks.{SUITE_MODULES[suite]}").main()
    if arguments.qvbs:
        importlib.import_module("benchmarks.qvbs").main(arguments.qvbs)


if __name__ == "__main__":
    main()
