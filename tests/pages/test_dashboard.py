"""The relay's dashboard in a real browser, with a subscriber that reports markup."""

import re

import pytest

from scellis.packs.keys import Key
from scellis.registry.pages.dashboard import COLUMNS, ROWS
from scellis.registry.protocol.relay import Failure, JobQuery, Reported

from support.browser import serious_faults, watch
from support.drivers import NO_DRIVERS
from support.packing import Workshop
from support.registries import running_registry
from support.subscribers import linked, subscribe

EVIL = "\"'></script><img data-evil src=x onerror=alert(1)>\u202e$(id)"
CASE = "user/ada/tool::forward[vulkan-f32-257-wide]"
NAN = Failure("user/ada/tool@1", "mismatch", "out[3] is nan, where the reference has 100", CASE)
GOOD = Reported("passed", "vulkan-llvmpipe-3fa2: llvmpipe", passed=2)
BAD = Reported("failed", "vulkan-swiftshader-77b0: SwiftShader", 1, 1, (NAN,))
HOSTILE = Reported("failed", EVIL, failures=(Failure(EVIL, EVIL, EVIL * 12, EVIL),))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Three releases and a candidate of ada's; a page and a row of kim's, with many subscribers."""
    data, shop, key = tmp_path_factory.mktemp("data"), Workshop(), Key.generate()

    def pack(owner, version):
        block = shop.block(f"user/{owner}/tool", version=version)
        return shop.pack(block, name=f"{owner}/tools", version=version)

    with (
        running_registry(data, env=NO_DRIVERS) as running,
        linked(running, home := tmp_path_factory.mktemp("home")) as (registries, link),
    ):
        for number in range(COLUMNS + 1):
            subscribe(data, f"lab{number:02}", key.public, "kim", 2)
        for version in range(1, ROWS + 2):
            registries.publish(pack("kim", version))
        for name, level in (("mesa", 3), ("swift", 4), ("mallory", 3)):
            subscribe(data, name, key.public, "ada", level)
        for version in (1, 2, 3):
            registries.publish(pack("ada", version))
        link.send_candidate(pack("ada", 4), home)
        results = {"mesa": [GOOD] * 4, "swift": [BAD, BAD, GOOD, None], "mallory": [HOSTILE]}
        for name, reports in results.items():
            jobs = link.jobs(JobQuery(subscriber=name))[::-1]
            for job, reported in zip(jobs, reports, strict=False):
                link.report(job, key, "in_progress")
                if reported:
                    link.report(job, key, "completed", reported)
        yield running


def test_it_shows_releases_by_subscribers_with_rates_and_grouped_failures(registry, page):
    page.goto(f"{registry}/relay?owner=ada")
    head, candidate, third, second, _ = page.locator(".matrix tr").all_inner_texts()
    assert head.split() == ["Pack", "swift", "L4", "mallory", "L3", "mesa", "L3"]
    assert "candidate" in candidate and "in progress" in candidate and "held" not in candidate
    assert "held back" in second and "failed" in second and "held" not in third
    assert re.search(r"queued \d+\.\d\ss, ran \d+\.\d\ss", third)
    assert "33% 1 of 3" in page.locator(".figures tr", has_text="swift").inner_text()
    frequent, hostile = page.locator(".failures > li").all()
    assert "In 2 reports" in frequent.inner_text()
    command = f"scellis prove user/ada/tool --device vulkan-swiftshader -k '{CASE}'"
    assert frequent.locator(".command code").inner_text() == command
    assert hostile.locator(".command code").inner_text() == "scellis prove --force"


@pytest.mark.parametrize("path", ["/relay?owner=ada", "/packs/ada/tools@1", "/user/ada/tool@1"])
def test_reported_text_is_inert_and_stays_in_its_frame(registry, page, path):
    seen = watch(page)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(registry + path)
    assert "onerror" in page.locator(".failures").inner_text()
    assert not page.locator("[data-evil]").count() and "\u202e" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "held back" in page.inner_text("main").lower()
    for scheme in ("light", "dark") if "relay" in path else ("light",):
        page.emulate_media(color_scheme=scheme)
        assert serious_faults(page) == []
    page.locator(".reported").evaluate_all("all => all.forEach(each => each.remove())")
    assert not re.search("onerror|is nan|SwiftShader|llvmpipe", page.content())
    assert seen == []


def test_rows_and_columns_are_bounded_and_links_lead_to_the_rest(registry, page):
    page.goto(f"{registry}/relay?owner=kim")
    assert page.locator(".matrix tbody tr").count() == ROWS
    assert page.locator(".matrix thead a").count() == COLUMNS
    page.get_by_role("link", name=f"lab{COLUMNS}").click()
    page.get_by_role("link", name="Older").click()
    assert page.locator(".matrix thead a").all_inner_texts() == [f"lab{COLUMNS}"]
    assert page.locator(".matrix tbody .name").all_inner_texts() == ["kim/tools@1"]
    assert b"No results here" in registry.request("GET", "/relay?owner=%3Cb%3E").data
    assert registry.request("GET", "/relay?before=-1").status == 400
