"""What is kept between calls, and the functions of whole arrays."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgp._engine.buffers import BufferPool
from skgp._engine.threads import Threads
from skgp._kernels import arrays


def test_space_comes_back_as_it_was_left_and_is_never_lent_twice():
    buffers = BufferPool()
    with buffers.lend(np.zeros, 10) as first, buffers.lend(np.zeros, 10) as second:
        assert first is not second
    with buffers.lend(np.zeros, 5) as again:
        assert again is first or again is second
    with buffers.lend(np.zeros, 11) as larger:
        assert len(larger) >= 11
    with pickle.loads(pickle.dumps(buffers)).lend(np.zeros, 5) as of_a_copy:
        assert len(of_a_copy) == 5
    buffers.clear()
    with buffers.lend(np.zeros, 5) as fresh:
        assert len(fresh) == 5


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_threads_give_results_in_order_and_pass_on_an_error(n_threads):
    threads, seen = Threads(n_threads), np.zeros(11)
    assert threads.map(lambda x: x * x, range(7), np.inf) == [x * x for x in range(7)]
    threads.in_parts(lambda part: np.add.at(seen, part, 1), len(seen), np.inf)
    assert (seen == 1).all()
    with pytest.raises(ZeroDivisionError):
        threads.map(lambda x: 1 / x, [1, 0], np.inf)


def test_threads_are_kept_and_a_core_goes_to_the_one_that_is_left():
    threads, both = Threads(2), threading.Barrier(2, timeout=60)

    def at_once(place):
        both.wait()
        share = threads.count_for(np.inf)
        both.wait()
        while place and threads.count_for(np.inf) < 2:
            pass
        return share, threading.current_thread()

    first, second = (threads.map(at_once, range(2), np.inf) for _ in range(2))
    assert [share for share, _ in first] == [1, 1] and first == second
    assert threads.count_for(100) == 1


@pytest.mark.parametrize("shape", [(0,), (3,), (8,), (13,), (5, 7)])
def test_functions_of_arrays_agree_with_numpy(shape):
    x = np.random.default_rng(0).normal(0, 20, (2, *shape)).swapaxes(0, -1)
    x.flags.writeable = False
    assert_allclose(arrays.exp(x), np.exp(x), rtol=1e-14)
    assert_allclose(arrays.log(np.abs(x)), np.log(np.abs(x)), rtol=1e-14)
    assert_allclose(arrays.softplus(x), np.logaddexp(0, x), rtol=1e-14)


def test_functions_of_arrays_agree_with_numpy_at_the_edges():
    x = np.array([0.0, -1.0, 1e-310, 800.0, -800.0, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        assert_allclose(arrays.exp(x), np.exp(x))
        assert_allclose(arrays.log(x), np.log(x))
        assert_allclose(arrays.softplus(x), np.logaddexp(0, x))
