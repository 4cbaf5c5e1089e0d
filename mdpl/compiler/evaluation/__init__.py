"""Vectorized evaluation of IR expressions.

The entry point is `evaluator.Scope`. It reads variables from an evaluation `batch` and builds
`values` from `scalars`. An operation raises `errors.EvaluationError` only for the rows of its
`active_mask`, and `budget` enforces the size limits.

A number that exceeds the rational budget is approximated by `balls`. Where that is too coarse,
`refinement` recomputes it from the record that `formulas` keeps: in `split_balls`, then in `reals`,
and then in `symbolic`, which proves equalities by `normal_forms`.
"""
