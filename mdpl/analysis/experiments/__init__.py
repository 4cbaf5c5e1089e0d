"""Runs learners and simulations, and compares their estimates with the true values.

problem, setup                          a model and options, as the `Experiment` of `learning`
trials, instances                       the inputs of each run, with its own random constants
runs                                    the runs, in parallel batches
reference_solutions, greedy_evaluation  the true values
results, simulation                     the drivers of `learn` and `simulate`
"""
