"""What a test needs to speak for an owner without the client."""

import io

from scellis.packs.archive import write_pack
from scellis.packs.keys import Key
from scellis.registry.client.credentials import request_header

from support.packing import Workshop


def signed_for(url, pack):
    """The headers with which a running registry takes this Pack's archive."""
    return request_header(pack.digest, url.key, pack.key)


def small_pack(owner, name="leaf", key=None, **meta):
    shop = Workshop()
    block = shop.block(f"user/{owner}/{name}")
    return shop.pack(block, name=f"{owner}/{name}", key=key or Key.generate(), **meta)


def post_pack(url, pack, headers):
    write_pack(pack, archive := io.BytesIO())
    return url.request("POST", "/v1/packs", archive.getvalue(), headers=headers)


def said(response):
    """The status and the first message of a refusal."""
    return f"{response.status} {response.json()['errors'][0]['message']}"
