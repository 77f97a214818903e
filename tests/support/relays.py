"""A registry with its relay, driven from outside: as its operator, an owner and subscribers."""

import base64
import io
import itertools
import queue
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import msgspec

from scellis.packs.archive import write_pack
from scellis.packs.keys import Key
from scellis.registry.ledger.data import Data
from scellis.registry.protocol import relay
from scellis.registry.protocol.permits import REQUEST_HEADER
from scellis.registry.protocol.signing import Signed, sign_request
from scellis.registry.relay.operating import operating

from support.loopback import serving
from support.owners import post_pack, signed_for, small_pack

PASSED = relay.Reported("passed", "a device", passed=1)
FAILED = relay.Reported("failed", "a device", failed=1, failures=(relay.Failure("x", "y", "z"),))

_numbers = itertools.count()


class Scene:
    """An owner of its own, so that tests can share a registry."""

    def __init__(self, url, data, owner=None):
        self.url, self.data = url, Data(data)
        self.owner, self.key = owner or f"vendor{next(_numbers)}", Key.generate()
        self.keys = {}

    def operator(self):
        return operating(self.data)

    def subscribe(self, level, **options):
        name = f"lab{next(_numbers)}"
        key = self.keys[name] = Key.generate()
        with self.operator() as operator:
            options = {"identity": key.public, "owners": [self.owner], **options}
            operator.subscribe(name, level=level, **options)
        return name

    def pack(self, name="leaf", **meta):
        return small_pack(self.owner, name, self.key, **meta)

    def publish(self, pack=None):
        pack = pack or self.pack()
        response = post_pack(self.url, pack, signed_for(self.url, pack))
        assert response.status == 200, response.data
        return pack

    def candidate_headers(self, pack, key=None):
        request = relay.CandidateRequest(self.url.key, pack.digest, int(time.time()) + 60)
        signed = msgspec.json.encode(sign_request(request, key or pack.key))
        return {REQUEST_HEADER: base64.b64encode(signed).decode()}

    def candidate(self, pack, headers=None, without=()):
        write_pack(pack, archive := io.BytesIO(), without=without)
        headers = headers or self.candidate_headers(pack)
        return self.url.request("POST", relay.CANDIDATES_PATH, archive.getvalue(), headers=headers)

    def jobs(self, **query):
        answer = self.url.request("GET", relay.JOBS_PATH, fields=query or {"owner": self.owner})
        return msgspec.json.decode(answer.data, type=relay.Jobs).jobs

    def job(self, name):
        """The subscriber's newest."""
        return self.jobs(subscriber=name)[0]

    def report_of(self, job, state, reported=None, **fields):
        usual = {"registry": self.url.key, "expires": int(time.time()) + 60}
        return relay.Report(job=job.id, state=state, reported=reported, **usual | fields)

    def send(self, request, key, path=relay.REPORTS_PATH, headers=None):
        body = msgspec.json.encode(sign_request(request, key))
        return self.url.request("POST", path, body, headers=headers)

    def report(self, job, state, reported=None, key=None, headers=None):
        key = key or self.keys[job.vouched.subscriber]
        return self.send(self.report_of(job, state, reported), key, headers=headers)

    def finish(self, job, reported):
        assert self.report(job, "in_progress").status == 200
        assert self.report(job, "completed", reported).status == 200

    def download(self, job, key):
        request = relay.Download(self.url.key, job.id, int(time.time()) + 60)
        return self.send(request, key, relay.ARCHIVES_PATH)


class Receiver:
    """It answers with `status`, once `open` is set."""

    def __init__(self, url):
        self.url, self.status, self.location = url, 200, None
        self.open, self.requests = threading.Event(), queue.Queue()
        self.open.set()

    def next(self):
        return msgspec.json.decode(self.requests.get(timeout=20), type=Signed)


@contextmanager
def webhook_receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = receiver.status
            receiver.requests.put(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            receiver.open.wait(20)
            location = f"Location: {receiver.location}\r\n" if receiver.location else ""
            self.wfile.write(f"HTTP/1.0 {status} \r\n{location}\r\n".encode())

        do_GET = do_POST

    with serving(Handler) as server:
        receiver = Receiver(f"{server.url}/hook")
        try:
            yield receiver
        finally:
            receiver.open.set()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
