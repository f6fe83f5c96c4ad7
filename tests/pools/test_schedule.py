import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.pools import schedule
from farm.pools.schedule import auto_size, chunk_size, pacing_window, prefetch, tree_child


def sizes(name, total, workers, wanted=1):
    chunks, number = [], schedule.NAMES.index(name)
    while remaining := total - sum(chunks):
        chunks.append(chunk_size(number, wanted, total, remaining, workers, len(chunks)))
    return chunks


@pytest.mark.parametrize(
    ("name", "total", "expected"),
    [
        ("static", 102, [26, 26, 25, 25]),
        ("guided", 100, [25, 19, 14, 11, 8, 6, 5, 3, 3, 2, 1, 1, 1, 1]),
        ("factoring", 100, [13] * 4 + [6] * 4 + [3] * 4 + [2] * 4 + [1] * 4),
        ("trapezoid", 1000, [125, 117, 109, 101, 93, 85, 77, 69, 61, 53, 45, 37, 28]),
    ],
)
def test_chunk_sequences_on_four_workers(name, total, expected):
    assert sizes(name, total, 4) == expected


@given(st.sampled_from(schedule.NAMES), st.integers(1, 3000), st.integers(1, 70), st.integers(1, 9))
def test_every_schedule_hands_out_each_task_once(name, total, workers, wanted):
    chunks = sizes(name, total, workers, wanted)
    assert min(chunks) >= 1
    assert chunks == sorted(chunks, reverse=True)


def test_auto_grows_to_a_time_slice_and_starts_again_after_a_hand_back():
    assert auto_size(1, 1, 0, 1e-6, 10, 0.02) == 8
    assert auto_size(64, 64, 0, 64e-4, 640, 0.02) == 200
    assert auto_size(64, 64, 0, 64e-6, 64 * 64_000, 0.02) == 4
    assert auto_size(64, 10, 54, 0.1, 640, 0.02) == 1


def test_auto_shrinks_its_chunks_towards_the_end_and_sends_the_last_tasks_singly():
    assert sizes("auto", 200, 2, wanted=320) == [50, 38, 28, 21, 20, 20, 19, 1, 1, 1, 1]
    assert auto_size(512, 1, 0, 1e-6, 10, 0.02) == 512  # A short chunk is no reason to regrow.


def test_only_a_long_round_trip_is_worth_a_second_chunk():
    assert prefetch(0.02, 100, 1e-4, 100, 4) == 1
    assert prefetch(0.02, 100, 0.01, 100, 4) == 2
    assert prefetch(0.02, 100, 0.01, 4, 4) == 1


def test_the_window_opens_only_while_latency_limits_it():
    assert pacing_window(0, 0.1, 2e-4) == pacing_window(2, 0.1, 2e-4) == 2
    assert pacing_window(0, 0.1, 0.05) == 27
    assert pacing_window(27, 0.1, 0.05) == 28


@given(st.integers(1, 300))
def test_the_tree_reaches_each_node_once_in_the_fewest_rounds(nodes):
    reached = {0: 0}
    for node in range(nodes):
        turn = 0
        while (child := tree_child(node, turn, nodes)) >= 0:
            assert child not in reached
            turn += 1
            reached[child] = reached[node] + turn
    assert len(reached) == nodes
    assert max(reached.values()) == (nodes - 1).bit_length()
