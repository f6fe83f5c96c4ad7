"""What every pool must do. Each check runs on threads and on MPI ranks."""

import itertools
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from job_contract import meet, wait_for

from farm.errors import InputError
from farm.pools.run import WAITING_BYTES


def dawdle(number):
    time.sleep(number % 3 / 500)
    return number * number


def refuse_seven(number):
    if number == 7:
        raise InputError("seven is refused")
    return number


def wait_for_a_later_task(item):
    path, number, later = item
    if number == later:
        path.touch()
    if number == 0:
        wait_for(path)
        time.sleep(0.2)  # in which an unbounded pool would run far ahead
    return bytes(1_000_000)


def results_keep_their_order(pool):
    assert list(pool.map(dawdle, range(100))) == [number**2 for number in range(100)]
    assert list(pool.map(dawdle, [])) == []


def only_a_few_items_are_read_ahead(pool):
    counter = itertools.count()
    results = pool.map(abs, counter, ahead=12)
    assert list(itertools.islice(results, 500)) == list(range(500))
    assert next(counter) <= 500 + 12


def work_goes_on_behind_a_slow_task_until_the_results_fill_their_bytes(pool):
    if pool.workers == 1:
        return
    with TemporaryDirectory() as folder:
        read, last = itertools.count(), WAITING_BYTES // 1_000_000 - 10
        items = ((Path(folder, "last"), number, last) for number in read)
        next(pool.map(wait_for_a_later_task, items))
    assert last < next(read) < last + 12 + 3 * pool.workers


def tasks_do_not_wait_for_a_slow_one_in_their_chunk(pool):
    def task(number):
        if number in (3001, 3002) and pool_size > 1:
            meet(Path(folder), number % 2)
        return number

    pool_size = pool.workers
    with TemporaryDirectory() as folder:
        assert list(pool.map(task, range(9000))) == list(range(9000))


def an_error_reaches_the_caller_and_spares_the_pool(pool):
    with pytest.raises(InputError, match="seven is refused"):
        list(pool.map(refuse_seven, range(100)))
    assert list(pool.map(abs, [-1, -2])) == [1, 2]


def one_map_can_feed_another(pool):
    assert list(pool.map(str, pool.map(dawdle, range(60)))) == [str(n * n) for n in range(60)]


CHECKS = [
    results_keep_their_order,
    only_a_few_items_are_read_ahead,
    work_goes_on_behind_a_slow_task_until_the_results_fill_their_bytes,
    tasks_do_not_wait_for_a_slow_one_in_their_chunk,
    an_error_reaches_the_caller_and_spares_the_pool,
    one_map_can_feed_another,
]
