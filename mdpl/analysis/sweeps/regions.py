"""Groups the points of a grid by optimal policy, which gives the regions of a policy map."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mdpl.analysis.sweeps.changes import find_changed_states, find_nonterminating_states
from mdpl.analysis.sweeps.matching import find_states_with_choice, match_points
from mdpl.core.analysis_results import Settings, SweepAxis, SweepPoint
from mdpl.linalg.arrays import Mask


@dataclass(eq=False)
class _Region:
    representative: SweepPoint
    common_mask: Mask  # the representative's choices that are greedy in the whole region

    def try_add_point(self, point: SweepPoint) -> bool:
        """Add `point` if it shares an optimal policy with the region; return True if added."""
        representative = self.representative
        matching = match_points(point, representative)
        mask = self.common_mask & matching.transfer_mask(point.greedy, point, representative)
        references = (representative, point) if matching.is_identity else (representative,)
        if find_changed_states(representative, mask).any() or any(
            find_nonterminating_states(reference, mask).any() for reference in references
        ):
            return False
        self.common_mask = mask
        return True


def number_policies(axes: Sequence[SweepAxis], points: Sequence[SweepPoint]) -> tuple[int, ...]:
    """Return a 1-based policy number for each of `points`; equal numbers share an optimum."""
    region_of_settings: dict[Settings, _Region] = {}
    region_of_greedy: dict[bytes, _Region] = {}
    # A point on a boundary has more ties, so it comes last and joins an adjacent region.
    for point in sorted(points, key=_count_ties):
        key = point.greedy.tobytes()
        neighbors = map(region_of_settings.get, _iterate_neighbors(axes, point.settings))
        candidates = dict.fromkeys(filter(None, [region_of_greedy.get(key), *neighbors]))
        region = next((region for region in candidates if region.try_add_point(point)), None)
        region = region or _Region(point, point.greedy)
        region_of_settings[point.settings] = region_of_greedy[key] = region
    number_of_region: dict[_Region, int] = {}
    regions = (region_of_settings[point.settings] for point in points)
    return tuple(
        number_of_region.setdefault(region, len(number_of_region) + 1) for region in regions
    )


def _count_ties(point: SweepPoint) -> int:
    state_mask = find_states_with_choice(point, point.greedy)
    return int(np.count_nonzero(point.greedy) - np.count_nonzero(state_mask))


def _iterate_neighbors(axes: Sequence[SweepAxis], settings: Settings) -> Iterator[Settings]:
    for dimension, (axis, setting) in enumerate(zip(axes, settings, strict=True)):
        index = bisect_left(axis.settings, setting)
        for neighbor in axis.settings[max(index - 1, 0) : index + 2]:
            yield *settings[:dimension], neighbor, *settings[dimension + 1 :]
