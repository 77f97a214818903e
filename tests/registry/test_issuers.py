"""What OpenID Connect forbids in a token or a key set that is otherwise sound."""

import pytest
from jwt.algorithms import RSAAlgorithm

from scellis.registry.server.issuers import Issuers

from support.issuers import running_issuer
from support.registries import refused


@pytest.fixture(scope="module")
def issuer():
    with running_issuer() as issuer:
        assert claims_from(issuer)
        yield issuer


def claims_from(issuer, **claims):
    return Issuers([issuer.url]).claims_of(issuer.token("a", **claims), ["a"])


def test_a_token_with_a_nonce_answers_someone_elses_request(issuer):
    with refused("forbidden", "nonce"):
        claims_from(issuer, nonce="of a login")


def test_a_key_whose_private_half_is_published_verifies_nothing(issuer, monkeypatch):
    private = RSAAlgorithm.to_jwk(issuer.key, as_dict=True)
    monkeypatch.setattr(issuer, "key_set", lambda public: [private | public])
    with refused("forbidden", "no such key"):
        claims_from(issuer)
