"""Collects the quantities of `analyze` from the chain of a policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mdpl.analysis.chains.finite_horizon import FiniteHorizonChain
from mdpl.analysis.chains.infinite_horizon import InfiniteHorizonChain
from mdpl.analysis.chains.reachable_chain import ReachableChain
from mdpl.analysis.chains.risk import measure_risk
from mdpl.core.chain_analysis import Analysis, Estimate
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Result
from mdpl.core.transforms import induce_markov_chain
from mdpl.linalg.arrays import Vector
from mdpl.solvers.criteria.finite_horizon import StagePolicy
from mdpl.support import progress
from mdpl.support.errors import Diagnostic, NoAnswerError
from mdpl.support.messages import Option, Text

type Chain = FiniteHorizonChain | InfiniteHorizonChain


@dataclass(frozen=True, eq=False)
class ChainAnalyzer:
    model: Model
    objective: Objective
    caption: str
    get_rule: StagePolicy
    evaluate_policy: Callable[[], Result]  # the policy; may raise NoAnswerError
    tolerance: float

    def analyze_chain(self, step_count: int, levels: Sequence[float], seed: int) -> Analysis:
        model, initial_distribution = self.model, self.model.initial_distribution
        notes: list[Text] = []
        if model.start_probabilities is None:
            notes.append("the model has no `start`, so it starts uniformly in a nonterminal state")
        values, value_error = np.full(len(initial_distribution), np.nan), 0.0
        try:
            result = self.evaluate_policy()
            values, value_error = result.values.astype(float), float(result.error_bound)
        except NoAnswerError as error:
            notes.append(t"the return has no mean: {error.diagnostics[0].message}")
        with np.errstate(invalid="ignore"):  # inf − inf is undefined
            mean_return = float(
                initial_distribution[initial_distribution > 0] @ values[initial_distribution > 0]
            )
        chain = self._create_chain(self.objective.direction.apply(values), value_error)
        deviation = risk = None
        try:
            deviation = chain.deviation
            if (distribution := chain.compute_distribution(seed)) is None:
                message = "the episode length exceeds the enumeration and sampling limits"
                raise NoAnswerError(message)
            risk = measure_risk(distribution, levels, self.objective.direction)
        except NoAnswerError as error:
            omitted_statistics = "quantiles" if deviation else "standard deviation and quantiles"
            cause = error.diagnostics[0].message
            notes.append(t"the {omitted_statistics} of the return are omitted: {cause}")
        stationary_distribution, occupancy = (
            chain.compute_stationary_distribution(),
            chain.compute_occupancy(),
        )
        absorption, episode_length = chain.compute_absorption(), chain.compute_episode_length()
        estimates = {
            "stationary": stationary_distribution,
            "occupancy": occupancy,
            "terminal_probabilities": absorption,
            "expected_length": episode_length,
            "return_mean": Estimate(mean_return, value_error),
            "return_std": deviation,
        }
        imprecise_names = (name for name, x in estimates.items() if x and not self._is_precise(*x))
        if names := ", ".join(imprecise_names):
            notes.append(t"the error bound exceeds {Option('tol')} for {names}")
        return Analysis(
            model=model,
            objective=self.objective,
            caption=self.caption,
            stationary=stationary_distribution.values if stationary_distribution else None,
            occupancy=occupancy.values,
            transient=_compute_transient_distributions(chain, initial_distribution, step_count),
            absorption=absorption.values,
            expected_length=episode_length.value,
            return_mean=mean_return,
            return_std=deviation.value if deviation else None,
            risk=risk,
            error_bounds={name: float(item.error) for name, item in estimates.items() if item},
            notes=tuple(Diagnostic(note, severity="warning") for note in notes),
        )

    def _is_precise(self, values: Vector | float, error: float) -> bool:
        """Whether `error` is within the tolerance, which is relative if Σ |`values`| > 1."""
        scale = np.nan_to_num(np.abs(values), posinf=0).sum()
        return bool(error <= self.tolerance * max(1, scale))

    def _create_chain(self, values: Vector, value_error: float) -> Chain:
        model, objective, rule = self.model, self.objective, self.get_rule(0).astype(float)
        markov_chain = induce_markov_chain(model.tensors.convert_to_float(), rule)
        chain = ReachableChain(markov_chain, model.initial_distribution, self.tolerance)
        if (horizon := objective.horizon) is None:
            return InfiniteHorizonChain(model, objective, rule, chain, values, value_error)
        gamma = float(objective.gamma)
        return FiniteHorizonChain(model, gamma, horizon, self.get_rule, chain, value_error)


def _compute_transient_distributions(
    chain: Chain, initial_distribution: Vector, step_count: int
) -> Vector:
    """Return the distributions of `chain` at steps 0 to `step_count`; terminal states absorb."""
    terminal_mask = chain.model.tensors.terminal_mask
    transient_distributions = np.empty((step_count + 1, len(initial_distribution)))
    transient_distributions[0] = initial_distribution
    for step, distribution in enumerate(transient_distributions[:-1]):
        progress.report_progress("Computing the trace", step, step_count)
        arrivals = chain.advance_distribution(distribution, step)
        transient_distributions[step + 1] = arrivals + distribution * terminal_mask
    return transient_distributions
