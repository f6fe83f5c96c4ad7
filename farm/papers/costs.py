"""What each step of the paper's job costs a transputer: the one table of charges and sizes.

One operation is one RGB distance with its compare, which is nine floating-point steps with their
loads. Other work is charged by its own count of such steps, in nines. The counts are those of the
algorithm as a transputer would run it, with a full search of the codebook, whatever short cuts this
host takes. So they depend on the image's size and, but for the depth of box splitting, not on its
content.
"""

from farm.model import keys, units
from farm.model.workload import Broadcast, Farm, Phase, Serial, Tasks, Workload
from farm.papers.settings import MAX_SIDE, PAPER_DEFAULTS, SIZES

# Operations.
UPDATE = 1  # Move one codevector: a subtract, a multiply and an add in each channel.
WINNERS = 3  # Codevectors moved per pixel, averaged over the shrinking neighbourhood.
ACCUMULATE = 2  # Add a pixel to its class's count, three sums and six products.
POOL = 1  # Add one class's ten moments to another's, or take them away.
PROXIMITY_TEST = 4  # Six square roots, three sums and three compares.
STATISTICAL_TEST = 40  # T1 and then T2: four determinants, three logarithms, an inverse, traces.
SPLIT_VISIT = 4  # A point's part in a box's variances, in its histogram of cuts, in its partition.
SPLIT_BOX = 80  # Try a box's 31 cuts, and find the box that gains most.

# Bytes.
PIXEL = 3
INDEX = 1
CODEVECTOR = 12  # Three single-precision floats.
CLASS_RECORD = 52  # A codevector, a count, a mean, and half of a symmetric dispersion matrix.
WEIGHTED_POINT = 16  # A mean and its count, or a centre's three sums and their count.


def training_operations(pixels: int, colors: int, passes: int) -> int:
    return pixels * passes * (colors + WINNERS * UPDATE)


def first_layer(batches: int, batch_size: int, colors: int, passes: int) -> Farm:
    """Each batch trains an LVQ, recalls its pixels once, and returns every class, empty or not."""
    recall = batch_size * (colors + ACCUMULATE)
    tasks = Tasks(
        count=batches,
        operations=training_operations(batch_size, colors, passes) + recall,
        send=batch_size * PIXEL,
        send_records=batch_size,
        receive=colors * CLASS_RECORD,
        receive_records=colors,
    )
    return Farm("first layer", (tasks,))


def second_layer(
    batches: int, colors: int, merge_passes: int, test: int = PROXIMITY_TEST
) -> Serial:
    """In each pass every class is un-merged, searched for and merged.

    The similarity `test` runs only while a class is free, which is about once per colour.
    """
    visits = batches * colors * merge_passes
    return Serial("second layer", visits * (colors + UPDATE + 2 * POOL) + colors * test)


def box_splitting(batches: int, colors: int, visits_per_class: float) -> Serial:
    """The weighted merge's start. Like every phase, it is charged for the empty classes too."""
    visits = round(batches * colors * visits_per_class)
    return Serial("box splitting", visits * SPLIT_VISIT + (2 * colors - 1) * SPLIT_BOX)


def lloyd_step(batches: int, colors: int) -> tuple[Farm, Serial]:
    """Each task gets the centres and one batch's classes. The master adds up the totals."""
    tasks = Tasks(
        count=batches,
        operations=colors * (colors + UPDATE),
        send=colors * (CODEVECTOR + WEIGHTED_POINT),
        send_records=2 * colors,
        receive=colors * WEIGHTED_POINT,
        receive_records=colors,
    )
    update = Serial("centre update", batches * colors * POOL + colors * 2 * UPDATE)
    return Farm("Lloyd step", (tasks,)), update


def palette_broadcast(colors: int) -> Broadcast:
    return Broadcast("palette broadcast", colors * CODEVECTOR, records=colors)


def mapping(width: int, height: int, colors: int) -> Farm:
    """One task per row, with one message each way."""
    rows = Tasks(count=height, operations=width * colors, send=width * PIXEL, receive=width * INDEX)
    return Farm("mapping", (rows,))


def single_layer(width: int, height: int, pixels: int, colors: int, passes: int) -> Serial:
    """The baseline: one transputer trains one LVQ on all the `pixels`, then maps the image."""
    operations = training_operations(pixels, colors, passes) + width * height * colors
    return Serial("single-layer LVQ", operations)


PAPER_KEYS: dict[str, keys.Parser] = {
    key: units.whole(size.lowest, size.highest_modelled) for key, size in SIZES.items()
} | dict.fromkeys(("width", "height"), units.whole(1, MAX_SIDE))


def paper_workload(
    width: int = PAPER_DEFAULTS["width"],
    height: int = PAPER_DEFAULTS["height"],
    batches: int = PAPER_DEFAULTS["batches"],
    batch_size: int = PAPER_DEFAULTS["batch_size"],
    colors: int = PAPER_DEFAULTS["colors"],
    passes: int = PAPER_DEFAULTS["passes"],
    merge_passes: int = PAPER_DEFAULTS["merge_passes"],
    *,
    merge: tuple[Phase, ...] = (),
) -> Workload:
    """The two-layer LVQ, with the paper's settings and second layer unless `merge` replaces it."""
    phases = (
        first_layer(batches, batch_size, colors, passes),
        *(merge or [second_layer(batches, colors, merge_passes)]),
        palette_broadcast(colors),
        mapping(width, height, colors),
    )
    baseline = single_layer(width, height, batches * batch_size, colors, passes)
    return Workload("two-layer LVQ", phases, baseline)
