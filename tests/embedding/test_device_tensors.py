import copy
import pickle

import numpy as np
import pytest

import scellis

from support.authoring import refusal
from support.embedding import assert_succeeds, forked, wait_until, worker_of

X = np.linspace(-3, 3, 6, dtype=np.float32).reshape(2, 3)


def test_results_stay_on_the_device_and_feed_later_calls(mish):
    once = mish.on_device()(mish.to_device(X))
    assert isinstance(once, scellis.DeviceTensor)
    assert (once.shape, once.dtype) == (X.shape, np.float32)
    refusal(mish, once, attrs={"unknown": 1})  # A failed run discards the work that waits.
    np.testing.assert_array_equal(mish(once), mish(mish(X)), strict=True)
    for array in (once.numpy(), np.asarray(once), np.from_dlpack(once)):
        np.testing.assert_array_equal(array, mish(X), strict=True)
    assert mish.on_device()(np.zeros((0, 2), np.float32)).numpy().shape == (0, 2)


def test_any_entity_of_the_workspace_takes_one_and_gives_gradients_for_it(plain):
    mul, split = plain.load("mul"), plain.load("split")
    held = mul.to_device(X.astype(np.float16))
    assert mul(held, 2).dtype == np.float16
    assert mul.to_device(np.arange(3)).dtype == np.int32
    gradients = mul.on_device("a").grad(mul.to_device(X), X + 1)
    np.testing.assert_array_equal(gradients["a"].numpy(), X + 1)
    np.testing.assert_array_equal(gradients["b"], X, strict=True)
    assert [each.shape for each in split(held, attrs={"axis": 1, "at": 1}).values()] == [
        (2, 1),
        (2, 2),
    ]
    assert "to keep" in refusal(mul.on_device("sum"), 1, 2)[0].message


def test_it_is_a_copy_that_never_changes(plain):
    source = X.copy()
    held = plain.load("neg").to_device(source)
    source[:] = held.numpy()[:] = 0
    np.testing.assert_array_equal(copy.deepcopy(held).numpy(), X)
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(held)


def test_the_last_reference_frees_it_with_no_further_call(plain):
    neg, size = plain.load("neg"), 64 << 20
    held = neg.to_device(np.ones(size // 4, np.float32))
    worker = worker_of(neg)
    full = worker.memory_info().rss
    del held
    wait_until(lambda: worker.memory_info().rss < full - size * 0.9)


def test_it_is_refused_after_its_worker_died(plain):
    neg = plain.load("neg")
    held = neg.to_device(X)
    worker_of(neg).kill()
    for _ in ("before a new worker starts", "and after"):
        assert "lost with its worker" in refusal(held.numpy)[0].message
        assert "lost with its worker" in refusal(neg, held)[0].message
        np.testing.assert_array_equal(neg(neg.to_device(X)), -X)


def test_it_is_refused_in_a_fork_and_on_another_device(plain, mish):
    neg = plain.load("neg")
    held = neg.to_device(X)

    def child():
        assert "fork" in refusal(held.numpy)[0].message
        assert "fork" in refusal(neg, held)[0].message

    assert_succeeds(forked(child))
    assert "on the device reference" in refusal(mish, held)[0].message
    with scellis.Stream() as stream:
        np.testing.assert_array_equal(stream.submit(neg, held).result(), -X)
