import pytest

from riverlens.numerics.threads import thread_map, thread_stream


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 40])
def test_results_keep_their_order(count, n_jobs):
    expected = [str(item) for item in range(count)]
    assert thread_map(str, range(count), n_jobs) == expected
    assert list(thread_stream(str, range(count), n_jobs)) == expected


def test_a_stream_that_is_left_does_not_work_through_the_rest():
    started = []
    stream = thread_stream(started.append, range(1000), n_jobs=2, ahead=4)
    next(stream)
    stream.close()
    assert 0 < len(started) <= 9
