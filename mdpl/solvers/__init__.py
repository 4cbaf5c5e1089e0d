"""Exact planning: values and policies computed from the model, each with a proved error bound.

Solvers always maximize. Each layer imports only from those below it:

    dispatch, evaluation           entry points; the modules beside them handle goals, games,
                                   temperatures, truncated draws and the exact fallback
    criteria/                      reduce a `Task` to a `Problem`, and lift its solution back
    bounds/ | preprocessing/       error bounds | end-component analysis at γ = 1
    methods/                       the algorithms; the textbook's are in `methods/iterative.py`
    bellman/                       the backup, greedy policies and rounding error

`results` converts a `Solution` to the `Result` that users receive.
"""
