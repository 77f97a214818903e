import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import scellis


def test_blocks_nest_and_restore_on_error():
    with scellis.device("a"):
        with pytest.raises(KeyError), scellis.device("b"):
            assert scellis.current_device() == "b"
            raise KeyError
        assert scellis.current_device() == "a"
    assert scellis.current_device() == "auto"
    with pytest.raises(scellis.ScellisError, match="string"), scellis.device(0):
        pass


def test_threads_keep_their_own_device():
    all_inside = threading.Barrier(3, timeout=60)

    def inside(name):
        with scellis.device(name):
            all_inside.wait()
            seen = scellis.current_device()
            all_inside.wait()
        return seen

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(inside, "abc")) == ["a", "b", "c"]


def test_tasks_keep_their_own_device():
    async def inside(name):
        with scellis.device(name):
            await asyncio.sleep(0)
            return scellis.current_device()

    async def together():
        return await asyncio.gather(*map(inside, "abc"))

    assert asyncio.run(together()) == ["a", "b", "c"]


def test_a_block_picks_the_device_unless_the_workspace_named_one(adapter, tmp_path):
    with scellis.Workspace(tmp_path) as free, scellis.Workspace(device="reference") as bound:
        with scellis.device("reference"):
            loaded = free.load("neg")
            assert loaded.execute({"x": 1}, {}).device == "reference"
            with pytest.raises(scellis.ScellisError, match="none is in use"):
                free.prove("neg")
        assert loaded.execute({"x": 1}, {}).device == adapter.name
        with scellis.device("absent"):
            assert bound.run("neg", x=1) == -1
            with pytest.raises(scellis.ScellisError, match="no device 'absent'"):
                free.run("neg", x=1)
