import json

import pytest

from scellis.cli.main import invoke

from support.issuers import running_issuer
from support.registries import running_registry


@pytest.fixture(scope="package")
def issuer():
    with running_issuer() as issuer:
        yield issuer


@pytest.fixture(scope="package")
def url(tmp_path_factory, issuer):
    with running_registry(tmp_path_factory.mktemp("owners"), oidc_issuers=[issuer.url]) as url:
        yield url


@pytest.fixture
def public(url):
    return url


@pytest.fixture(scope="package")
def elsewhere(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("elsewhere")) as url:
        yield url


@pytest.fixture
def team(team):
    """An owner that has published `lib@1` with the key in this test's home."""
    team.publish("lib")
    return team


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line. It must succeed, or else be `refused` with that code."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, refused=None):
        status = invoke([*map(str, arguments), "--json"])
        document = json.loads(capsys.readouterr().out)
        if refused is None:
            assert status == 0, document
            return document
        assert status != 0 and document["errors"][0]["code"] == refused, document
        return document["errors"][0]["message"]

    return cli
