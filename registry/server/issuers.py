"""Verifying a CI job's OIDC token. Only the issuers that the operator names are ever contacted."""

import math
import threading
import time
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.registry.client.oidc import fetch_json, is_confidential
from scellis.registry.protocol.events import Repository

ALGORITHMS = {"RS256": "RSA", "ES256": "EC"}  # each with its type of key
REPOSITORY_IDS = "repository_id", "project_id"  # as GitHub and GitLab call it
LEEWAY_SECONDS = 30
KEYS_SECONDS = 300  # for which an issuer's keys are believed
RETRY_SECONDS = 10  # before an unknown key makes us ask again


class _Discovery(Struct):
    issuer: str
    jwks_uri: str


class _KeySet(Struct):
    keys: list[dict[str, Any]]


class _Issuer:
    def __init__(self, url: str) -> None:
        if not is_confidential(url) or "?" in url or "#" in url:
            message = f"the OIDC issuer {url!r} is not an https URL without a query or fragment"
            raise ScellisError.of("input", message, "give it as its tokens' `iss` has it")
        self._url, self._lock = url, threading.Lock()
        self._keys: list[dict[str, Any]] = []
        self._fetched = -math.inf

    def key(self, header: Mapping[str, Any]) -> dict[str, Any]:
        with self._lock:
            patience = KEYS_SECONDS if self._find(header) else RETRY_SECONDS
            if time.monotonic() - self._fetched > patience:
                self._keys, self._fetched = self._fetch(), time.monotonic()
            return self._find(header) or _refuse("its issuer has no such key")

    def _find(self, header: Mapping[str, Any]) -> dict[str, Any] | None:
        """A token needs a `kid` only where several keys could be meant."""
        keys = [key for key in self._keys if _verifies(key, header["alg"])]
        if "kid" not in header:
            return keys[0] if len(keys) == 1 else None
        return next((key for key in keys if key.get("kid") == header["kid"]), None)

    def _fetch(self) -> list[dict[str, Any]]:
        found = fetch_json(f"{self._url.rstrip('/')}/.well-known/openid-configuration", _Discovery)
        secure = found.jwks_uri.startswith("https:") or self._url.startswith("http:")
        if found.issuer != self._url or not secure:
            message = f"the discovery document of {self._url} names another issuer, or plain HTTP"
            raise ScellisError.of("failed", message, "tell the registry's operator")
        return fetch_json(found.jwks_uri, _KeySet).keys


class Issuers:
    def __init__(self, urls: Collection[str]) -> None:
        self._allowed = {url: _Issuer(url) for url in urls}

    def claims_of(self, token: str, audiences: Collection[str]) -> dict[str, Any]:
        import jwt  # With cryptography, it would slow every start-up.

        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
            if unverified["header"].get("alg") not in ALGORITHMS:
                _refuse(f"its algorithm is not {' or '.join(ALGORITHMS)}")
            url = str(unverified["payload"].get("iss"))
            if url not in self._allowed:
                hint = "its operator can allow one with `scellis serve --oidc-issuer URL`"
                _refuse(f"this registry doesn't allow the issuer {url!r:.200}", hint)
            # A token for several audiences could be used once at each.
            audience = unverified["payload"].get("aud")
            if not any(audience in (each, [each]) for each in audiences):
                _refuse("it is for another audience", f"ask for the audience {min(audiences)}")
            if "nonce" in unverified["payload"]:
                _refuse("it has a nonce, so it answers a request that this registry didn't make")
            return jwt.decode(
                token,
                jwt.PyJWK(self._allowed[url].key(unverified["header"])),
                algorithms=[*ALGORITHMS],
                issuer=url,
                audience=audiences,
                leeway=LEEWAY_SECONDS,
                options={
                    "require": ["exp", "iat", "jti", "sub"],
                    "enforce_minimum_key_length": True,
                },
            )
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            _refuse(f"{error!s:.200}")


def _verifies(key: Mapping[str, Any], algorithm: str) -> bool:
    """A key set may also hold keys for encryption, and keys of other types under the same id."""
    return (
        key.get("kty") == ALGORITHMS[algorithm]
        and key.get("alg", algorithm) == algorithm
        and key.get("use", "sig") == "sig"
        and "verify" in key.get("key_ops", ["verify"])
        and "d" not in key  # With its private half published, anyone can sign.
    )


def repository_in(claims: Mapping[str, Any]) -> Repository:
    """GitHub calls it `repository`, and GitLab `project_path`."""
    name = claims.get("repository", claims.get("project_path"))
    return Repository(claims["iss"], name if isinstance(name, str) else "")


def _refuse(fault: str, hint: str | None = None) -> NoReturn:
    raise ScellisError.of("forbidden", f"the OIDC token is refused: {fault}", hint) from None
