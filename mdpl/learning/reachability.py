"""The states that episodes can visit, and whether episodes can terminate from them."""

from dataclasses import dataclass
from functools import cached_property

from mdpl.core.model import Model
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arrays import Mask


@dataclass(frozen=True, eq=False)
class Reachability:
    """Reachability from the initial distribution, by the choices in `choice_mask` (None: all)."""

    model: Model
    choice_mask: Mask | None

    @cached_property
    def state_mask(self) -> Mask:
        mdp, sources = self.model.tensors, self.model.initial_distribution > 0
        return search_breadth_first(mdp, sources, choice_mask=self.choice_mask).reached_mask

    @property
    def termination_mask(self) -> Mask:
        """For each reachable state, whether a terminal state is reachable from it."""
        mdp, choice_mask = self.model.tensors, self.choice_mask
        search = search_breadth_first(mdp, mdp.terminal_mask, "backward", choice_mask=choice_mask)
        return search.reached_mask[self.state_mask]
