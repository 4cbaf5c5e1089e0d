"""Compiles a program in the intermediate representation (`ir`) to a `Model`.

`driver` runs the `passes` and feeds `ModelBuilder`. `state_space` indexes the members of all state
`families`, or only those that `reachability` finds. `state_expansion` computes each state's
choices, and `body_expansion` expands an action's `draws` and combines their branches in `mixtures`.
All of them operate on batches of rows, through the vectorized evaluator in `evaluation`.

`factoring` keeps independent draws apart, and `staging` compiles a program that reads `stage`.
`tails` and `omitted_states` bound the error of truncating a draw, by the interval analysis of
`ranges`, `growth` and `body_ranges`.
"""
