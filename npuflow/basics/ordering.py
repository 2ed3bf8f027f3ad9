"""Execution order for anything with dependencies."""

import heapq
from collections import defaultdict
from collections.abc import Sequence


def execution_order(needs: Sequence[set[int]]) -> tuple[list[int], list[int]]:
    """Positions in an order that keeps the given one wherever it is valid, and those stuck on a cycle."""
    waiting = [len(needed) for needed in needs]
    readers = defaultdict(list)
    for index, needed in enumerate(needs):
        for other in needed:
            readers[other].append(index)
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for index in readers[order[-1]]:
            waiting[index] -= 1
            if not waiting[index]:
                heapq.heappush(ready, index)
    return order, [index for index, count in enumerate(waiting) if count]
