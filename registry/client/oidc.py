"""Asking an OpenID Connect provider, as a CI job does for a token and a registry for its keys."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from urllib3.exceptions import HTTPError

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.registry.client.connections import OverrunError, pool_for
from scellis.registry.client.tokens import is_loopback

GITHUB = "https://token.actions.githubusercontent.com"
PATIENCE_SECONDS = 10

T = TypeVar("T")


def is_confidential(url: str) -> bool:
    try:
        return url.startswith("https://") or (url.startswith("http://") and is_loopback(url))
    except ValueError:
        return False


def fetch_json(url: str, form: type[T], headers: Mapping[str, str] | None = None) -> T:
    """Bounded in size and time, and never redirected."""
    try:
        if not is_confidential(url):
            raise ValueError("it is not an https URL")
        with pool_for(url) as pool:
            response = pool.request(
                "GET",
                url,
                headers=headers,
                timeout=PATIENCE_SECONDS,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            with response:
                if response.status != 200:
                    raise ValueError(f"it answered with status {response.status}")
                return msgspec.json.decode(response.read(MIB), type=form)
    except (HTTPError, OverrunError, ValueError, RecursionError) as error:
        message = f"can't use the OIDC provider at {url.partition('?')[0]!r:.200}: {error!s:.200}"
        raise ScellisError.of("failed", message, "try again later") from None
