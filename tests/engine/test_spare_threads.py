"""A task's parts go to the idle threads of its pool."""

from contextlib import closing
from threading import Barrier

import pytest

from featwalk._engine.executors import ThreadExecutor
from featwalk._utils.spare_threads import map_with_spare_threads


def run(function, tasks):
    def in_parts(_, items):
        return list(map_with_spare_threads(function, items))

    with closing(ThreadExecutor(2)) as executor:
        return dict(executor.map(in_parts, None, tasks))


def test_one_task_runs_on_both_threads():
    both_are_running = Barrier(2, timeout=30)
    assert sorted(run(lambda _: both_are_running.wait(), [range(2)])[0]) == [0, 1]


def test_a_busy_pool_still_gives_every_result_in_order():
    in_order = [str(number) for number in range(50)]
    assert run(str, [range(50)] * 9) == dict(enumerate([in_order] * 9))


def test_the_error_of_a_part_is_raised():
    with pytest.raises(ZeroDivisionError):
        run(lambda number: 1 / number, [[2, 1, 0]])
