"""/openapi.json tells the truth. scripts/fuzz-api is the long form."""

from scellis.registry.server.app import ENDPOINTS
from scellis.registry.server.openapi import template

from support.fuzzing import fuzz


def test_every_endpoint_is_described_once(public):
    paths = public.request("GET", "/openapi.json").json()["paths"]
    described = {(path, method): it for path in paths for method, it in paths[path].items()}
    assert sorted(described) == sorted((template(it), it.method.lower()) for it in ENDPOINTS)
    assert all(operation["summary"] for operation in described.values())


def test_schemathesis_finds_no_fault(tmp_path):
    assert fuzz(tmp_path, examples=5, seed=1, phases="examples,fuzzing") == 0
