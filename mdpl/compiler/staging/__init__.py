"""Compiles a program that reads `stage`.

`models` builds the model of any one stage. Backward induction avoids that cost: `planner` turns
each action into a tree of `nodes`. A leaf that does not read `stage` is evaluated once. The others
are `tables` over the distinct assignments of their variables, evaluated for many stages at a time.
"""
