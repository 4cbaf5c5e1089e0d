"""Names for the entries of an experiment and for their settings, in reports and plots."""

from collections.abc import Sequence

from mdpl.core.learned import Learned
from mdpl.reports.document import Column
from mdpl.support.pluralization import format_count


def format_settings(*entries: Learned) -> str:
    """Format the settings that all `entries` share."""
    first_entry = entries[0]
    fields = [format_count(len(first_entry.returns), "episode")]
    fields += [
        str(setting)
        for name, setting in first_entry.hyperparameters.items()
        if setting.value != "epsilon-greedy"  # ε implies it
        and all(entry.hyperparameters.get(name) == setting for entry in entries)
    ]
    if change_steps := first_entry.change_steps:
        has_single_change = len(change_steps) == 1
        fields.append(
            f"a change at step {change_steps[0]:,}"
            if has_single_change
            else f"{len(change_steps):,} changes"
        )
    if first_entry.run_count > 1:
        fields.append(f"mean of {first_entry.run_count:,} runs")
    if "stage" in first_entry.settings:
        fields.append(f"stage {first_entry.settings['stage']}")
    return ", ".join(fields)


def format_experiment(learning: Learned) -> str:
    """Format the method, objective and settings that all entries of `learning` share."""
    has_single_method = len({entry.caption for entry in learning}) == 1
    prefix = f"{learning.caption}, " if has_single_method else ""
    return f"{prefix}{learning.objective}: {format_settings(*learning)}"


def format_entry(
    entry: Learned, entries: Sequence[Learned], *, name: str | None = None, omitted: str = ""
) -> str:
    """Return a label that distinguishes `entry` from the other `entries`.

    The label has the varied settings except `omitted`, and if ambiguous, `name` or the title.
    """
    settings = [entry.hyperparameters[key] for key in entry.varied_names if key != omitted]
    fields = [str(setting) for setting in settings if setting.value != "epsilon-greedy"]
    has_single_method = all(other_entry.method == entry.method for other_entry in entries)
    return ", ".join(fields if has_single_method and fields else [name or entry.title, *fields])


def list_varied_settings(learning: Learned) -> list[str]:
    return list(dict.fromkeys(name for entry in learning for name in entry.varied_names))


def repeat_settings(entry: Learned, names: list[str], row_count: int) -> list[Column]:
    """Return a column of `row_count` copies of the value of each setting `names` of `entry`."""
    values = (entry.settings.get(name) for name in names)
    return [[None if value is None else str(value)] * row_count for value in values]
