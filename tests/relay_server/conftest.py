import pytest

from support.issuers import running_issuer
from support.registries import running_registry
from support.relays import Scene

REPORT_RATE = 30


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    data = tmp_path_factory.mktemp("relay")
    with running_issuer() as issuer:
        settings = {"oidc_issuers": [issuer.url], "report_rate": f"{REPORT_RATE}/hour"}
        with running_registry(data, **settings) as url:
            url.issuer, url.report_rate = issuer, REPORT_RATE
            yield url, data


@pytest.fixture
def scene(served):
    return Scene(*served)
