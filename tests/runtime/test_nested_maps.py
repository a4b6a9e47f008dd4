import threading

from skinnb._runtime.parallel import get_core_count, map_parallel


def test_a_map_inside_a_map_runs_on_the_outer_workers_thread():
    def list_threads(_):
        return {threading.get_ident(), *map_parallel(lambda _: threading.get_ident(), range(4))}

    core_count = get_core_count()
    for thread_ids in map_parallel(list_threads, range(3)):
        assert len(thread_ids) == 1 and threading.get_ident() not in thread_ids
    assert get_core_count() == core_count
