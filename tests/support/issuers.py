"""An OIDC issuer on loopback, which also hands out tokens as GitHub Actions does."""

import json
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from support.loopback import serving

REPOSITORY = "acme/kernels"
RUNNER_SECRET = "the-runners-secret"


def rsa_key(bits=2048):
    return rsa.generate_private_key(65537, bits)


class Issuer:
    def __init__(self, url):
        self.url, self.key, self.kid = url, rsa_key(), "first"
        self.discovery = {"issuer": url, "jwks_uri": f"{url}/jwks"}
        self.asked = []
        self.key_set = lambda own: [own]

    def token(self, audience, *, key=None, algorithm="RS256", **claims):
        """A claim that is None is left out."""
        now = int(time.time())
        usual = {"iss": self.url, "aud": audience, "iat": now, "exp": now + 300}
        usual |= {"jti": str(uuid.uuid4()), "sub": f"repo:{REPOSITORY}:ref:refs/heads/main"}
        usual |= {"repository": REPOSITORY, "ref": "refs/heads/main"}
        payload = {name: value for name, value in (usual | claims).items() if value is not None}
        key = None if algorithm == "none" else key or self.key
        return jwt.encode(payload, key, algorithm, self.kid and {"kid": self.kid})

    def answer(self, target, authorization):
        self.asked.append(target)
        parts = urlsplit(target)
        if parts.path == "/.well-known/openid-configuration":
            return self.discovery
        if parts.path == "/jwks":
            public = RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            return {"keys": self.key_set(public | {"kid": self.kid or "first"})}
        if authorization == f"Bearer {RUNNER_SECRET}":
            return {"value": self.token(parse_qs(parts.query)["audience"][0])}
        return None


@contextmanager
def running_issuer():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = issuer.answer(self.path, self.headers["Authorization"])
            self.wfile.write(b"HTTP/1.0 %d \r\n\r\n" % (200 if answer else 403))
            self.wfile.write(json.dumps(answer).encode())

    with serving(Handler) as server:
        issuer = Issuer(server.url)
        yield issuer
