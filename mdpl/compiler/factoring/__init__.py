"""Stores the draws of an action as separate factors, so that their product need not be built.

`factorizer` first minimizes the variables that are live at each draw, by `unrolling`, `convolution`
and `hoisting`. `draw_cache` then stores one distribution per draw and assignment of those
variables, and links the stored distributions into factors.
"""
