"""A real Studio on a free loopback port, in a thread."""

import json
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import urllib3

from scellis import Workspace
from scellis.studio.serving import listen, server_for


class RunningStudio:
    def __init__(self, url):
        self.url = url
        self.origin, _, self.token = url.partition("/#token=")
        self.port = urlsplit(url).port

    def request(self, method, path, body=None, headers=None):
        """Not every system's resolver knows the page's name, as a browser does."""
        headers = {"Host": urlsplit(self.url).netloc} | (headers or {})
        url = f"http://127.0.0.1:{self.port}{path}"
        with urllib3.PoolManager(retries=False, timeout=120) as pool:
            return pool.request(method, url, body=body, headers=headers)

    def post(self, operation, arguments, **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        return self.request("POST", f"/api/{operation}", json.dumps(arguments), headers)

    def call(self, operation, /, **arguments):
        answer = self.post(operation, arguments)
        assert answer.status == 200, answer.data
        return answer.json()

    def refusal(self, operation, /, **arguments):
        """The first error of a call that must be refused."""
        answer = self.post(operation, arguments)
        assert 400 <= answer.status < 500, answer.data
        return answer.json()["errors"][0]


@contextmanager
def studio(root, port=0, **options):
    """`options` are those of `Workspace`."""
    with Workspace(root, **options) as workspace, listen(port) as listeners:
        server, url = server_for(workspace, listeners[0].getsockname()[1])
        thread = threading.Thread(target=server.run, args=(listeners,))
        thread.start()
        try:
            yield RunningStudio(url)
        finally:
            server.should_exit = True
            thread.join()
