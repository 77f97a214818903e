"""The connection that is opened ahead of the first request."""

import socket
from urllib.parse import urlsplit

import pytest

from scellis.registry.client.dialling import dial, dialled

from support.registries import client, refused


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for scheme in ("http", "https", "all"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)


def address(url):
    return urlsplit(url).hostname, urlsplit(url).port


def test_the_first_request_takes_the_open_connection(public, home):
    dial(public)
    assert client(public, home).closures({}, ["user/nobody/nothing"]).releases == {}
    assert dialled(address(public)) is None


def test_nothing_is_opened_past_a_proxy(public, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", public)
    dial(public)
    assert dialled(address(public)) is None


def test_a_failure_is_told_by_the_request(home):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dial(url := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with refused("failed", "can't reach the registry"):
            client(url, home).closures({}, ["user/nobody/nothing"])
