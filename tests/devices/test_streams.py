import threading
import time
from concurrent.futures import CancelledError
from http.server import BaseHTTPRequestHandler

import psutil
import pytest

import scellis
from scellis import Event, ScellisError, Stream

from support.closures import write_files
from support.loopback import serving
from support.running import script

PATIENCE = 60


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


@pytest.fixture
def meeting():
    """The URL of a server that answers once two parties wait for it."""
    both = threading.Barrier(2, timeout=PATIENCE)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            both.wait()
            self.send_response(200)
            self.end_headers()

    with serving(Handler) as server:
        yield f"{server.url}/", both


def workspace_with(folder, body):
    files = script("main", body, effects=["net"])
    write_files(folder, {"scellis.toml": "", **{f"entities/{k}": v for k, v in files.items()}})
    return scellis.Workspace(folder, device="reference", allow="net=127.0.0.1")


def test_work_returns_at_once_and_runs_in_order(gate):
    done = []
    with Stream() as stream:
        stream.submit(gate.wait, PATIENCE)
        for number in range(100):
            stream.submit(done.append, number)
        with scellis.device("reference"):
            device = stream.submit(scellis.current_device)
        assert not stream.query() and done == []
        gate.set()
        stream.synchronize()
        assert stream.query() and done == list(range(100)) and device.result() == "reference"


def test_runs_on_two_streams_overlap_and_their_workers_end_with_them(tmp_path, meeting):
    before = set(psutil.Process().children())
    with workspace_with(tmp_path, f'return ctx.fetch("{meeting[0]}").status;') as workspace:
        with Stream() as one, Stream() as two:
            results = [each.submit(workspace.run, "user/t/main") for each in (one, two)]
            one.synchronize()
            workers = set(psutil.Process().children()) - before
        assert [each.result() for each in results] == [200, 200]
        assert len(workers) == 2 and psutil.wait_procs(workers, PATIENCE)[1] == []


def test_results_flow_between_streams_on_a_device(adapter, tmp_path):
    with scellis.Workspace(tmp_path) as workspace, Stream() as one, Stream() as two:
        neg = workspace.load("neg")
        there = one.submit(neg, [1, 2])
        back = two.submit(neg, x=there)
        assert (there.result().tolist(), back.result().tolist()) == ([-1, -2], [1, 2])


@pytest.mark.parametrize("by_event", [True, False])
def test_a_wait_holds_back_later_work_for_earlier_work_only(gate, by_event):
    later = threading.Event()
    with Stream() as one, Stream() as two:
        first = one.submit(gate.wait, PATIENCE)
        event = Event().record(one)
        two.wait_event(event) if by_event else two.wait_stream(one)
        last = one.submit(later.wait, PATIENCE)
        event.record(one)
        seen = two.submit(lambda: (first.done(), last.done()))
        with pytest.raises(TimeoutError):
            seen.result(0.05)
        gate.set()
        assert seen.result() == (True, False) and not event.query()
        later.set()
        event.synchronize()
        assert event.query() and last.done()


def test_events_time_the_work_between_them():
    with Stream() as stream:
        began = time.perf_counter()
        start = Event().record(stream)
        stream.submit(time.sleep, 0.05)
        elapsed = start.elapsed_time(Event().record(stream))
        assert 50 <= elapsed <= (time.perf_counter() - began) * 1000
    assert start.elapsed_time(Event().record()) >= elapsed and Event().query()
    with pytest.raises(ScellisError, match="no time yet"):
        start.elapsed_time(Event())


def test_an_error_surfaces_at_the_result_or_else_at_synchronize(tmp_path):
    with scellis.Workspace(tmp_path, device="reference") as workspace, Stream() as stream:
        wrong = stream.submit(workspace.run, "neg", y=1)
        with pytest.raises(ScellisError, match="'y'"):
            stream.submit(abs, wrong).result()
        stream.synchronize()

        stream.submit(workspace.run, "neg", z=1)
        after = stream.submit(workspace.run, "neg", x=1)
        with pytest.raises(ScellisError, match="'z'"):
            stream.synchronize()
        assert after.result() == -1
    with pytest.raises(ZeroDivisionError), Stream() as stream:
        stream.submit(divmod, 1, 0)


def test_leaving_on_an_error_stops_the_run_and_cancels_the_rest(tmp_path, meeting):
    url, both = meeting
    with workspace_with(tmp_path, f'ctx.fetch("{url}"); while (true);') as workspace:
        with pytest.raises(KeyboardInterrupt), Stream() as stream:
            endless, queued = stream.submit(workspace.run, "user/t/main"), stream.submit(abs, 1)
            both.wait()
            raise KeyboardInterrupt
        assert "closed during the call" in str(endless.exception())
        with pytest.raises(CancelledError):
            queued.result()


def test_misuse_is_refused_and_never_hangs():
    with Stream() as stream:
        assert "can't wait for that stream" in str(stream.submit(stream.synchronize).exception())
        with pytest.raises(ScellisError, match="can't call 'neg'"):
            stream.submit("neg")
    with pytest.raises(ScellisError, match="closed"):
        stream.submit(abs, 1)
