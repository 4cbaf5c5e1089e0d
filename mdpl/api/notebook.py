"""The IPython extension: `%load_ext mdpl` registers the cell magic `%%mdp`."""

import sys
from typing import Any

lazy from IPython.display import display

from mdpl.api.loader import loads
from mdpl.api.solutions import solve
from mdpl.core.model import Model
from mdpl.support.errors import MdplError, ModelError, NoAnswerError, OptionError
lazy from mdpl.api.figures import draw


def load_ipython_extension(shell: Any) -> None:
    def compile_cell(line: str, cell: str) -> None:
        """`%%mdp NAME` compiles the cell into the variable NAME (default: `model`) and shows it."""
        name = line.strip() or "model"
        if not name.isidentifier():
            raise OptionError(f"`{name}` is not a valid variable name", hint="write %%mdp NAME")
        # The magic is line 1 of the cell, so the model starts on line 2.
        shell.user_ns[name] = model = loads("\n" + cell, name="<cell>")
        for note in model.notes:
            if note.severity == "warning":
                print(note, file=sys.stderr)
        display(*_build_outputs(model))

    shell.register_magic_function(compile_cell, "cell", "mdp")


def _build_outputs(model: Model) -> list[object]:
    """Return the figure and the result of `model`, or only `model` if solving fails."""
    try:
        result = solve(model)
    except ModelError, NoAnswerError:
        return [model]
    try:
        return [draw(model, result), result]
    except MdplError:
        return [result]
