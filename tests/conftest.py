import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from support.missing import give_up
from support.registries import running_registry
from support.teams import Team

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A fresh SCELLIS_HOME, so that no test sees the user's keys or registry."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SCELLIS_HOME", str(folder))
    monkeypatch.delenv("SCELLIS_REGISTRY", raising=False)
    return folder


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def adapter():
    """The profile of the best wgpu adapter."""
    from scellis.runtime.devices import list_profiles

    if profiles := list_profiles():
        return profiles[0]
    return give_up("no wgpu adapter: install a Vulkan driver such as mesa-vulkan-drivers")


@pytest.fixture(scope="session")
def public(tmp_path_factory):
    """One registry for the tests that keep to an owner of their own."""
    with running_registry(tmp_path_factory.mktemp("public")) as url:
        yield url


@pytest.fixture
def team(public, tmp_path, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", public)
    return Team(tmp_path, home)


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Playwright keeps an event loop running, so it ends with its module."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        give_up("no Chromium: run `scripts/setup --tests`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
