"""The maximum-likelihood model of logged transitions."""

from dataclasses import replace

import numpy as np

from mdpl.core.model import Model
from mdpl.formats.transition_list import NO_SUCCESSOR, TransitionList, is_valid_index
from mdpl.support.errors import Diagnostic, format_list
from mdpl.support.pluralization import format_count


def estimate_transitions(samples: TransitionList) -> TransitionList:
    """Merge `samples`, whose `probability` is a count, into frequencies and mean rewards."""
    sample_counts = samples.probability
    if (is_invalid := ~is_valid_index(sample_counts, 2**53)).any():
        index = int(is_invalid.argmax())
        message = (
            f"the sample count is {sample_counts[index]:.12g}, expected a non-negative integer"
        )
        raise samples.create_error(index, message)
    samples = samples.select_transitions(np.flatnonzero(sample_counts))
    _, choice_of_sample = np.unique(samples.compute_choice_keys(), return_inverse=True)
    keys = (choice_of_sample * (len(samples.states) + 1) + samples.next_state + 1) * 2
    _, first_samples, outcome_of_sample = np.unique(
        keys + samples.is_done, return_index=True, return_inverse=True
    )
    outcome_counts = np.bincount(outcome_of_sample, samples.probability)
    choice_counts = np.bincount(choice_of_sample, samples.probability)
    outcomes = samples.select_transitions(first_samples)
    with np.errstate(invalid="ignore", over="ignore"):  # ModelBuilder rejects non-finite rewards
        # Averaging deviations leaves a constant reward unchanged by rounding.
        deviations = (samples.reward - outcomes.reward[outcome_of_sample]) * samples.probability
        rewards = outcomes.reward + np.bincount(outcome_of_sample, deviations) / outcome_counts
    return replace(
        outcomes,
        probability=outcome_counts / choice_counts[choice_of_sample[first_samples]],
        reward=rewards,
        has_absorbing_terminals=False,
        notes=(*_diagnose_unvisited_states(outcomes), *samples.notes),
    ).add_description(
        f"probabilities estimated from {format_count(int(sample_counts.sum()), 'sample')}"
    )


def attach_sample_counts(model: Model, samples: TransitionList) -> Model:
    """Return `model`, which was estimated from `samples`, with the sample count of each choice."""
    choices = replace(samples, state=model.tensors.state_of_choice, action=model.action_of_choice)
    keys = np.append(choices.compute_choice_keys(), samples.compute_choice_keys())
    key_indices, choice_count = np.unique(keys, return_inverse=True)[1], len(choices.state)
    key_totals = np.bincount(key_indices[choice_count:], samples.probability, len(keys))
    sample_counts = key_totals[key_indices[:choice_count]].astype(np.int64)
    return replace(model, annotations=replace(model.annotations, sample_counts=sample_counts))


def _diagnose_unvisited_states(outcomes: TransitionList) -> list[Diagnostic]:
    """Warn about the nonterminal successors in `outcomes` that have no outgoing transition."""
    entered_states = outcomes.next_state[~outcomes.is_done & (outcomes.next_state != NO_SUCCESSOR)]
    states = np.unique(entered_states[~outcomes.has_transitions[entered_states]])
    if not len(states):
        return []
    names = format_list(str(outcomes.states[state]) for state in states.tolist())
    subject = f"state {names}, so it is" if len(states) == 1 else f"states {names}, so they are"
    hint = "if episodes do not end there, add samples; a column `done` marks where they do"
    message = f"the log has no transition from {subject} terminal"
    return [Diagnostic(message, hint=hint, severity="warning")]
