"""Answers that S3 documents and SeaweedFS never gives, from a bucket in memory."""

from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from scellis.registry.ledger import bucket
from scellis.registry.ledger.objects import numbers_in

from support.buckets import use_endpoint
from support.loopback import serving

MARK = "x-amz-meta-scellis-writer"
LISTED = "<Contents><Key>{}</Key><Size>0</Size><LastModified>2030-01-01T00:00:00Z</LastModified>"


class Handler(BaseHTTPRequestHandler):
    """Each write takes the next of `faults`: a status, and whose write lands meanwhile."""

    def do_PUT(self):
        s3 = self.server.s3
        self.rfile.read(int(self.headers["Content-Length"]))
        assert self.headers["If-None-Match"] == "*"
        status, landing = s3.faults.pop(0) if s3.faults else (412 if s3.marks else 200, "ours")
        if landing:
            s3.marks.setdefault(self.path, self.headers[MARK] if landing == "ours" else landing)
        self.answer(status)

    def do_HEAD(self):
        mark = self.server.s3.marks.get(self.path)
        self.answer(200 if mark else 404, **{MARK: mark})

    def do_GET(self):
        query, pages = parse_qs(urlsplit(self.path).query), self.server.s3.pages
        number = int(query.get("continuation-token", ["0"])[0])
        keys = "".join(f"{LISTED.format(key)}</Contents>" for key in pages[number])
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number + 1}"
        more = f"{more}</NextContinuationToken>" * (number + 1 < len(pages))
        self.answer(200, f"<ListBucketResult>{keys}{more}</ListBucketResult>".encode())

    def answer(self, status, body=b"", **headers):
        self.send_response_only(status)
        usual = {
            "Content-Length": len(body),
            "ETag": '"1"',
            "Last-Modified": formatdate(usegmt=True),
        }
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def s3(monkeypatch):
    with serving(Handler) as server:
        use_endpoint(monkeypatch, server.url)
        storage = bucket.BucketStorage("s3://bucket/prefix")
        server.s3 = SimpleNamespace(marks={}, faults=[], pages=[], storage=storage)
        yield server.s3


@pytest.mark.parametrize(
    ("faults", "won"),
    [
        ([(409, None)] * 4, True),  # A rival was under way for a while, and failed.
        ([(409, None)] * 4 + [(409, "a rival")], False),
        ([(412, "a rival")], False),
        ([(500, "ours")], True),  # The library sends it again, and gets 412 for our own write.
        ([(500, "a rival")], False),
        ([(503, None)], True),
    ],
)
def test_a_conditional_write_learns_who_won(s3, faults, won):
    s3.faults += faults
    assert s3.storage.create("log/0", b"batch") is won
    assert not s3.faults and len(s3.marks) == 1


def test_a_conflict_without_end_is_a_failure_and_no_verdict(s3, monkeypatch):
    monkeypatch.setattr(bucket, "WRITE_SECONDS", 0)
    s3.faults += [(409, None)] * 100
    with pytest.raises(bucket.BucketError):
        s3.storage.create("log/0", b"batch")


def test_a_listing_follows_every_page_even_an_empty_one(s3):
    keys = sorted(f"prefix/log/{number}" for number in range(2345))
    s3.pages += [keys[:1000], [], keys[1000:1003], keys[1003:2003], keys[2003:]]
    assert numbers_in(s3.storage, "log") == list(range(2345))
