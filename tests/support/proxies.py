"""A loopback proxy in front of a test's own registry."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from support.loopback import serving


@contextmanager
def altering_proxy(registry, old, new):
    """Yield a URL that answers as `registry` does, with `new` in place of `old`."""

    with gateway(registry, alter=lambda data: data.replace(old, new)) as (url, _):
        yield url


@contextmanager
def gateway(registry, intercept=lambda handler: False, alter=bytes):
    """Yield a URL that forwards to `registry`, as a reverse or a forward proxy, and its requests.

    `intercept` may answer a request itself, and then returns True.
    """
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(self)
            if not intercept(self):
                answer = registry.request(self.command, urlsplit(self.path).path, body)
                self.answer(answer.status, alter(answer.data))

        def do_GET(self):
            self.do_POST()

        def answer(self, status, data=b"", **headers):
            self.send_response(status)
            for name, value in ({"Content_Length": len(data)} | headers).items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(data)
            return True

        def log_message(self, *_):
            pass

    with serving(Handler) as server:
        yield server.url, seen
