"""Shortest routes from node 0 of a network, and the order in which they branch."""

import numpy as np

from farm.kernels.jit import helper, kernel


@kernel
def shortest_routes(edges: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's parent on its route, and its hops from node 0 (-1 if no route leads there).

    `edges` is (links, 2), and `degrees` counts each node's links. Of equally short routes, a node
    takes the one through the link of node 0 that serves the fewest nodes so far. Within one level,
    the nodes that have fewest routes choose first.
    """
    count = len(degrees)
    starts = np.zeros(count + 1, np.int64)
    for node in range(count):
        starts[node + 1] = starts[node] + degrees[node]
    neighbours, filled = np.empty(starts[count], np.int32), np.zeros(count, np.int32)
    for edge in range(len(edges)):
        for end in range(2):
            node = edges[edge, end]
            neighbours[starts[node] + filled[node]] = edges[edge, 1 - end]
            filled[node] += 1

    parent, depth = np.zeros(count, np.int32), np.zeros(count, np.int32)
    for node in range(1, count):
        depth[node] = -1
    branch, load = np.zeros(count, np.int32), np.zeros(count, np.int32)
    routes, place = np.zeros(count, np.int32), np.zeros(count, np.int32)
    order = np.zeros(count, np.int64)  # The nodes, level by level.
    first, last = 0, 1
    while first < last:
        end = last
        for node in order[first:last]:
            for other in neighbours[starts[node] : starts[node + 1]]:
                if depth[other] < 0:
                    depth[other] = depth[node] + 1
                    order[end] = other
                    end += 1
                routes[other] += depth[other] > depth[node]
        for index in range(last, end):
            order[index] += routes[order[index]] * count
        _sort(order[last:end])
        for index in range(last, end):
            node = order[index] = order[index] % count
            place[node], via, lightest = index, 0, count * count
            for other in neighbours[starts[node] : starts[node + 1]]:
                weight = load[branch[other]] * count + place[other]
                if depth[other] == depth[node] - 1 and weight < lightest:
                    via, lightest = other, weight
            parent[node], depth[node] = via, depth[via] + 1
            branch[node] = branch[via] if via else node
            load[branch[node]] += 1
        first, last = last, end
    return parent, depth


@helper
def _sort(values: np.ndarray) -> None:
    """Shell sort. Numba's own sort would take seconds to compile on first use."""
    gap = len(values)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for index in range(gap, len(values)):
            value, hole = values[index], index
            while hole >= gap and values[hole - gap] > value:
                values[hole] = values[hole - gap]
                hole -= gap
            values[hole] = value
