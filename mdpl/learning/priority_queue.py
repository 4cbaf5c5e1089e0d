"""A binary max-heap of indices, in preallocated arrays that a kernel can use."""

from typing import NamedTuple

import numpy as np

from mdpl.linalg.arrays import Indices, Vector

NOT_QUEUED = -1


class PriorityQueue(NamedTuple):
    items: Indices  # in heap order, in the first `item_count[0]` slots
    priorities: Vector  # per slot
    slot_of_item: Indices
    item_count: Indices


def create_queue(item_count: int) -> PriorityQueue:
    return PriorityQueue(
        np.empty(item_count, dtype=np.int64),
        np.empty(item_count),
        np.full(item_count, NOT_QUEUED, dtype=np.int64),
        np.zeros(1, dtype=np.int64),
    )


def push_item(queue: PriorityQueue, item: int, priority: float) -> None:
    """Insert `item` into `queue`; if already queued, raise its priority to at least `priority`."""
    slot = int(queue.slot_of_item[item])
    if slot == NOT_QUEUED:
        slot = int(queue.item_count[0])
        queue.item_count[0] += 1
    elif priority <= queue.priorities[slot]:
        return
    while slot > 0 and queue.priorities[(slot - 1) >> 1] < priority:
        parent_slot = (slot - 1) >> 1
        _store_item(queue, slot, queue.items[parent_slot], queue.priorities[parent_slot])
        slot = parent_slot
    _store_item(queue, slot, item, priority)


def pop_item(queue: PriorityQueue) -> int:
    """Remove and return an item of maximum priority from `queue`."""
    max_item, item_count, slot = int(queue.items[0]), int(queue.item_count[0]) - 1, 0
    item, priority, queue.item_count[0] = (
        queue.items[item_count],
        queue.priorities[item_count],
        item_count,
    )
    while 2 * slot + 1 < item_count:
        child_slot = 2 * slot + 1
        child_slot += int(
            child_slot + 1 < item_count
            and queue.priorities[child_slot + 1] > queue.priorities[child_slot]
        )
        if queue.priorities[child_slot] <= priority:
            break
        _store_item(queue, slot, queue.items[child_slot], queue.priorities[child_slot])
        slot = child_slot
    _store_item(queue, slot, item, priority)
    queue.slot_of_item[max_item] = NOT_QUEUED
    return max_item


def _store_item(queue: PriorityQueue, slot: int, item: int, priority: float) -> None:
    queue.items[slot], queue.priorities[slot], queue.slot_of_item[item] = item, priority, slot
