"""What `farm.map` must do. Each check takes a folder, and runs on processes and on ranks."""

import functools
import itertools
import os
import sys
import threading
import time
import traceback
from functools import partial

import numpy as np
import pytest

import farm


def marked(folder, number):
    """Note one run of a task, and return how many there have been."""
    with (folder / "runs").open("a") as runs:
        runs.write(f"{number}\n")
    return runs_in(folder).count(number)


def runs_in(folder):
    return sorted(map(int, (folder / "runs").read_text().split()))


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.005)


def every_schedule_runs_each_task_once(folder):
    for name in ("auto", "dynamic", "static", "guided", "factoring", "trapezoid"):
        (own := folder / name).mkdir()
        assert farm.map(partial(marked, own), range(60), schedule=name) == [1] * 60
        assert runs_in(own) == list(range(60))


def closures_and_local_classes_travel_both_ways(folder):
    class Box:
        def __init__(self, content):
            self.content = content

    offset = 3
    boxes = farm.map(lambda box: Box(box.content + offset), (Box(n) for n in range(500)))
    assert [(type(box), box.content) for box in boxes] == [(Box, n + 3) for n in range(500)]
    assert farm.map(abs, []) == list(farm.imap(abs, iter([]))) == []


def functions_may_use_the_decorators_of_functools(folder):
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @functools.singledispatch
    def kind(value):
        return "other"

    class Box:
        content = functools.cached_property(lambda self: kind(fibonacci(80)))

    kind.register(int, str)
    assert farm.map(lambda box: box.content, [Box()]) == ["23416728348467685"]


def a_class_that_comes_back_keeps_its_own_methods(folder):
    class Box:
        def scaled(self):
            return scale

    scale = 1
    (box,) = farm.map(lambda _: Box(), [0])
    scale = 2
    assert [box.scaled()] == farm.map(Box.scaled, [box]) == [2]


def large_arrays_arrive_whole_and_writable(folder):
    shared, *items = np.random.default_rng(0).random((6, 300, 200))
    items += [items[0].T.copy().T, items[1][::-1]]

    def task(item):
        item += shared
        return item

    results = farm.map(task, items)
    np.testing.assert_array_equal(results, shared + items)
    assert results[0].flags.writeable


def small_arrays_keep_their_type_shape_and_order(folder):
    grid = np.arange(6).reshape(2, 3)
    items = [grid.astype(kind) for kind in ("?", "u1", "f2", "c16", "M8[s]", "U2", "O")]
    items += [grid.T, grid[:0], np.array(3)]
    for item, back in zip(items, farm.map(lambda item: item, items), strict=True):
        np.testing.assert_array_equal(back, item, strict=True)
        assert back.flags.writeable and back.flags.f_contiguous == item.flags.f_contiguous


def the_rest_go_on_behind_a_slow_task(folder):
    def task(number):
        if number == 0:
            wait_for(folder / "last")
        if number == 2999:
            (folder / "last").touch()
        return number

    assert list(farm.imap(task, iter(range(3000)), workers=2)) == list(range(3000))


def slow_tasks_after_cheap_ones_are_shared_out(folder):
    def task(item):
        return item() if item else None

    def ending(name):
        """Its last two tasks finish only if they run at the same time."""
        (own := folder / name).mkdir()
        return [partial(time.sleep, 0.05), partial(meet, own, 0), partial(meet, own, 1)]

    assert len(set(farm.map(task, [None] * 5000 + ending("a"), workers=2)[-2:])) == 2
    farm.map(task, [None] * 6, workers=2)  # so that the next call begins with two equal chunks
    assert len(set(farm.map(task, [None] * 3 + ending("b"), workers=2)[-2:])) == 2


def tasks_do_not_wait_for_a_slow_one_in_their_chunk(folder):
    def task(number):
        if number in (3001, 3002):
            meet(folder, number % 2)
        return number

    assert farm.map(task, range(9000), workers=2) == list(range(9000))


def endless_items_and_unordered_results(folder):
    assert list(itertools.islice(farm.imap(abs, itertools.count()), 900)) == list(range(900))
    assert sorted(farm.imap(abs, range(900), ordered=False)) == list(range(900))
    assert list(farm.imap(str, farm.imap(abs, range(900)))) == list(map(str, range(900)))


def an_error_has_its_type_position_and_traceback(folder):
    class PickyError(Exception):
        def __init__(self, code, *, lock):
            super().__init__(f"code {code}")
            self.code, self.lock = code, lock

    def fail_at_seventy(number):
        if number == 70:
            raise PickyError(7, lock=threading.Lock())
        return number

    with pytest.raises(PickyError, match="code 7") as raised:
        farm.map(fail_at_seventy, range(100))
    text = "".join(traceback.format_exception(raised.value))
    assert raised.value.code == 7 and "item 70," in text and "in fail_at_seventy" in text
    assert "raise PickyError(7" in text
    before = []
    with pytest.raises(PickyError):
        before.extend(farm.imap(fail_at_seventy, range(100)))
    assert before == list(range(70))


def faults_of_a_task_are_named(folder):
    with pytest.raises(farm.FarmError, match=r"(?s)sys.exit\(3\).*item 1,"):
        farm.map(lambda number: number and sys.exit(3), [0, 1])
    with pytest.raises(farm.FarmError, match=r"(?s)result cannot be pickled.*item 40,"):
        farm.map(lambda number: number == 40 and threading.Lock(), range(99))
    with pytest.raises(farm.FarmError, match=r"result cannot be unpickled: ValueError"):
        farm.map(lambda _: type("Odd", (), {"__reduce__": lambda _: (int, ("x",))})(), range(9))
    with pytest.raises(farm.InputError, match=r"(?s)item cannot be pickled.*item 40,"):
        farm.map(bool, [*range(40), threading.Lock(), *range(40)])
    with pytest.raises(farm.InputError, match="function cannot be pickled"):
        farm.map(partial(print, threading.Lock()), [1])
    with pytest.raises(ZeroDivisionError):
        farm.map(abs, [1], initializer=lambda: 1 / 0)
    with pytest.raises(StopIteration):
        farm.map(next, [iter([])])


def retries_are_counted(folder):
    def third_time_lucky(number):
        if marked(folder, number) < 3 and number % 10 == 5:
            raise OSError("not yet")
        return number

    assert list(farm.imap(third_time_lucky, range(30), retries=2)) == list(range(30))
    assert runs_in(folder) == sorted([*range(30), *[5, 15, 25] * 2])
    with pytest.raises(OSError, match="not yet"):
        farm.map(third_time_lucky, [35], retries=1)
    assert runs_in(folder).count(35) == 2


def a_timeout_stops_the_task(folder):
    def sleeps_once(number):
        try:
            return marked(folder, number) > 1 or time.sleep(1000)
        except Exception:
            return False

    with pytest.raises(TimeoutError, match=r"timeout of 0\.1 s"):
        farm.map(sleeps_once, [0], timeout=0.1)
    assert farm.map(sleeps_once, [1], timeout=0.2, retries=20) == [True]


def an_error_stops_the_tasks_that_are_running(folder):
    def task(number):
        if number:
            wait_for(folder / "started")
            raise KeyError(number)
        (folder / "started").touch()
        time.sleep(1000)

    with pytest.raises(KeyError):
        farm.map(task, [0, 1], workers=2)
    both = partial(meet, folder)
    assert len(set(farm.map(both, [0, 1], workers=2))) == 2


def meet(folder, number):
    (folder / str(number)).touch()
    wait_for(folder / str(1 - number))
    return os.getpid()


def the_initializer_runs_once_in_each_worker(folder):
    calls = []
    counts = farm.map(lambda _: len(calls), range(200), initializer=lambda: calls.append(1))
    assert counts == [1] * 200


def a_task_may_call_map(folder):
    assert farm.map(lambda n: sum(farm.map(abs, range(-n, 0))), [3, 4]) == [6, 10]


def a_journal_keeps_what_finished_before_an_error(folder):
    def task(number):
        if marked(folder, number) == 1 and number == 25:
            raise ValueError
        return -number

    with pytest.raises(ValueError):
        farm.map(task, range(50), resume=folder / "journal")
    assert list(farm.imap(task, range(50), resume=folder / "journal")) == list(range(0, -50, -1))
    assert runs_in(folder) == sorted([*range(50), 25])


def a_workload_has_each_tasks_time_and_bytes(folder):
    shared = bytes(50_000)

    def task(number):
        time.sleep(0.03 * (number == 2))
        return shared[:20_000]

    farm.map(task, range(4), schedule="dynamic", save_workload=folder / "job.json")
    phase = (workload := farm.load_workload(folder / "job.json")).phases[1]
    assert (phase.count, phase.schedule) == (4, "dynamic") and workload.overhead > 0
    assert phase.tasks[2].seconds >= 0.03 and 50_000 < phase.shared < 55_000
    assert [task.receive for task in phase.tasks] == pytest.approx([20_000] * 4, abs=100)


CHECKS = [
    every_schedule_runs_each_task_once,
    closures_and_local_classes_travel_both_ways,
    functions_may_use_the_decorators_of_functools,
    a_class_that_comes_back_keeps_its_own_methods,
    large_arrays_arrive_whole_and_writable,
    small_arrays_keep_their_type_shape_and_order,
    the_rest_go_on_behind_a_slow_task,
    slow_tasks_after_cheap_ones_are_shared_out,
    tasks_do_not_wait_for_a_slow_one_in_their_chunk,
    endless_items_and_unordered_results,
    an_error_has_its_type_position_and_traceback,
    faults_of_a_task_are_named,
    retries_are_counted,
    a_timeout_stops_the_task,
    an_error_stops_the_tasks_that_are_running,
    the_initializer_runs_once_in_each_worker,
    a_task_may_call_map,
    a_journal_keeps_what_finished_before_an_error,
    a_workload_has_each_tasks_time_and_bytes,
]
