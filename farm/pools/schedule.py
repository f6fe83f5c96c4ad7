"""The schedule: how many tasks go to a worker at once, and when a message may leave.

These are plain functions over numbers. The pools call them and the simulator compiles them with
numba, so this module imports nothing and no function here calls another.
"""

NAMES = ("dynamic", "static", "guided", "factoring", "trapezoid", "auto")
DYNAMIC, STATIC, GUIDED, FACTORING, TRAPEZOID, AUTO = range(6)

SLICE_S = 0.02  # `auto` aims at chunks that take this long.
HAND_BACK_SLICES = 2  # After this many slices, a worker returns the tasks that it has not started.
STUCK_SLICES = 5  # After this many, it returns them without waiting for the running task to end.
GROWTH = 8  # Chunks grow to at most this many times the longest that was measured.
TAIL_DIVISOR = 16  # Towards the end, chunks shrink by at most this factor.
CHUNK_BYTES = 256_000  # in either direction, unless one task alone is larger
MAX_CHUNK = 20_000
LARGE_BYTES = 8_192  # MPI moves a message above about this size only while both ends attend to it.
LONG_ROUND_TRIP_S = 2e-3
PREFETCH_BYTES_PER_S = 1e9  # A message above this much per round trip is slow by its size alone.


def chunk_size(
    schedule: int, wanted: int, total: int, remaining: int, workers: int, handed_out: int
) -> int:
    """The number of tasks in the next chunk, when `handed_out` chunks have gone before it.

    `remaining` of the `total` tasks wait at the master. `wanted` is the chunk size of `dynamic`,
    the latest `auto_size` for `auto`, and the smallest chunk for the others.
    """
    if schedule == AUTO:
        # Chunks shrink towards the end, but stay worth their messages. The last two tasks per
        # worker go singly, in case they are slow.
        least = min(wanted // TAIL_DIVISOR, remaining - 2 * workers)
        return max(1, least, min(wanted, -(-remaining // (2 * workers))))
    size = wanted
    if schedule == STATIC:
        size = total // workers + (1 if handed_out < total % workers else 0)
    elif schedule == GUIDED:
        size = -(-remaining // workers)
    elif schedule == FACTORING:
        # Each round of `workers` equal chunks takes half of what the rounds before it left.
        left = total
        for _ in range(handed_out // workers + 1):
            size = max(wanted, -(-left // (2 * workers)))
            left -= size * workers
            if size == wanted:
                break
    elif schedule == TRAPEZOID:
        # Sizes fall by a fixed step, from half of an equal share to `wanted`.
        first = max(wanted, -(-total // (2 * workers)))
        chunks = -(-2 * total // (first + wanted))
        size = first - handed_out * ((first - wanted) // max(1, chunks - 1))
    return min(remaining, max(size, wanted))


def slice_seconds(round_trip: float) -> float:
    """How long a chunk of `auto` should take."""
    return max(SLICE_S, 2 * round_trip)


def auto_size(
    wanted: int, done: int, handed_back: int, seconds: float, size: float, slice_s: float
) -> int:
    """The chunk size that `auto` wants after an answer. It starts at 1.

    The answer holds `done` tasks, which took `seconds` together. `size` is the bytes of the chunk
    or of its results, whichever is larger.
    """
    if handed_back:
        return 1
    best = float(min(max(wanted, GROWTH * min(done, wanted)), MAX_CHUNK))
    if seconds > 0:
        best = min(best, done * slice_s / seconds)
    if size > 0:
        best = min(best, done * CHUNK_BYTES / size)
    return max(1, int(best + 1e-6))


def prefetch(seconds: float, size: float, round_trip: float, remaining: int, workers: int) -> int:
    """How many chunks a worker may hold under `auto`, given the latest answer's time and bytes.

    A second chunk hides the round trip, but it may have to wait behind a slow task. So it is sent
    only where the round trip matters, and never near the end.
    """
    matters = round_trip >= LONG_ROUND_TRIP_S and seconds < 50 * round_trip
    return 2 if matters and size < round_trip * PREFETCH_BYTES_PER_S and remaining > workers else 1


def pacing_window(window: int, delivery_s: float, round_trip: float) -> int:
    """How many large messages may be under way in one direction, after one took `delivery_s`.

    Two keep a link busy, and more only delay each other. But when a message takes little longer
    than an empty one, the link was mostly idle and the window opens. Start with `window` 0.
    """
    least = 2 + int(round_trip / LONG_ROUND_TRIP_S)
    return max(least, window + 1 if delivery_s < 4 * round_trip else window - 1)


def tree_child(node: int, turn: int, nodes: int) -> int:
    """The node to which `node` passes shared data on its `turn` 0, 1, ..., or -1 if it is done.

    The tree is binomial, with the master's node as 0: the nodes that hold the data double in
    each round.
    """
    step = 1
    while step <= node:
        step *= 2
    child = node + (step << turn)
    return child if child < nodes else -1
