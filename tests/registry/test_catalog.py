"""Search, dependants, paging and tier grants, on real servers."""

import json
import random
from contextlib import closing
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.cli.main import invoke
from scellis.packs.builtins import CORE_FOLDER, core
from scellis.registry.admin.tier_grants import GRANTABLE, grant
from scellis.registry.ledger import search as search_module
from scellis.registry.ledger.cataloguing import CORE_LICENCE
from scellis.registry.ledger.data import open_log
from scellis.registry.ledger.search import search
from scellis.registry.protocol.describe import nodes_of
from scellis.registry.protocol.listings import Search

from support.commands import lock_of
from support.packing import KEY, Workshop, enter
from support.registries import client, running_registry
from support.teams import Team

SHOP = Workshop()
HALF = [{"name": "x", "dtype": ["f16"], "shape": ["..."]}]
LEAF = SHOP.block("zebra", summary="Stripes, NOT spots")
TEXTS = {
    "russian": "Быстрое УМНОЖЕНИЕ матриц",
    "chinese": "用GPU加速的矩阵乘法",
    "hindi": "तेज़ आव्यूह गुणन",
    "thai": "การคูณเมทริกซ์",
    "french": "Opération Élémentaire",
}
ZOO = [
    LEAF,
    SHOP.block("zebra_crossing", LEAF, effects=["net"]),
    SHOP.block("horse", LEAF, description="Related to zebras"),
    SHOP.op("zebra_op", inputs=HALF, outputs=[HALF[0] | {"name": "out"}]),
    *(SHOP.block(name, summary=text) for name, text in TEXTS.items()),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with closing(open_log(data)) as log:
        enter(log, SHOP.pack(*ZOO, license="MIT OR MPL-2.0"))
        grant(log, "user/ada/zebra_op@1", "verified", "a test")
    with running_registry(data) as url:
        url.data = data
        yield url


@pytest.fixture
def command(url, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("SCELLIS_REGISTRY", url)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        assert invoke([*map(str, arguments), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def get(url, path="/v1/search", **query):
    response = url.request("GET", f"{path}?{urlencode(query)}")
    assert response.status == 200, response.data
    return response.json()


def names(page):
    return [hit["id"].rpartition("/")[2] for hit in page["results"]]


def test_the_name_ranks_before_its_words_and_those_before_the_text(url):
    assert names(get(url, q="Zebra")) == ["zebra", "zebra_crossing", "zebra_op", "horse"]
    assert names(get(url, q="zeb cross")) == ["zebra_crossing"]
    assert names(get(url, q="user/ada/horse")) == ["horse"]


def test_core_is_found_under_its_own_licence(url):
    hit = get(url, q="softmax", license="apache-2.0")["results"][0]
    assert (hit["id"], hit["trust"]) == ("core/softmax", "official")
    assert f'license = "{CORE_LICENCE}"' in (CORE_FOLDER / "scellis.toml").read_text()
    assert len(get(url, tier="official", limit=100)["results"]) == min(len(core().newest), 100)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("умножение", ["russian"]),
        ("矩阵", ["chinese"]),
        ("gpu加速", ["chinese"]),
        ("阵矩", []),
        ("आव्यूह", ["hindi"]),
        ("เมทริกซ์", ["thai"]),
        ("elementaire OPÉRATION", ["french"]),
        ("stripes NOT spots", ["zebra"]),
        ("stripes OR horse", []),
        ('"stripes* ^(spots', ["zebra"]),
        ("tokens:stripes", []),
        ("\ue001horse \0", ["horse"]),
        ("*", []),
    ],
)
def test_words_are_text_in_any_script(url, text, found):
    assert names(get(url, q=text)) == found


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text(max_size=30), st.text(max_size=8))
def test_no_text_is_an_error(url, text, licence):
    assert get(url, q=text, license=f"x{licence}") == {"results": [], "next": None}


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"taxonomy": "webir.op"}, ["zebra_op"]),
        ({"taxonomy": "webir.o"}, []),
        ({"tier": "verified"}, ["zebra_op"]),
        ({"tier": "community"}, ["zebra", "zebra_crossing", "horse"]),
        ({"effect": "net"}, ["zebra_crossing"]),
        ({"effect": "none", "overridable": "false"}, ["zebra", "horse"]),
        ({"license": "mpl-2.0", "overridable": "true"}, ["zebra_op"]),
        ({"license": "OR"}, []),
        ({"dtype": "f16"}, ["zebra_op"]),
    ],
)
def test_filters(url, filters, found):
    assert names(get(url, q="zebra", **filters)) == found


@pytest.mark.parametrize(
    "query", ["cursor=x", "cursor=999999.0.1", "limit=101", "tier=gold", "q=" + "a" * 201, "teir=x"]
)
def test_a_wrong_query_is_refused(url, query):
    response = url.request("GET", f"/v1/search?{query}")
    assert (response.status, response.json()["errors"][0]["code"]) == (400, "input")


def test_the_commands(command):
    first = command("search", "zebra", "--no-overridable", "--licence", "MIT", "--limit", 2)
    rest = command("search", "zebra", "--no-overridable", "--cursor", first["next"])
    assert (names(first), names(rest)) == (["zebra", "zebra_crossing"], ["horse"])
    for ref in ("user/ada/zebra", LEAF.pin):
        first = command("dependants", ref, "--limit", 1)
        rest = command("dependants", ref, "--cursor", first["next"])
        assert (names(first), names(rest), rest["next"]) == (["horse"], ["zebra_crossing"], None)
    assert "softmax_backward" in names(command("dependants", "softmax"))
    for arguments, code in [
        (["dependants", "user/ada/zebra@2"], "unresolved"),
        (["search", "--dtype", "f64"], "input"),
        (["search", "--registry", "nowhere"], "input"),
        (["search", "--offline"], "offline"),
    ]:
        assert command(*arguments, status=1)["errors"][0]["code"] == code


def test_pages_stay_the_same_under_changes_and_on_another_replica(url, home, tmp_path):
    def gnu(number, version=1):
        return SHOP.block(f"gnu{number}", summary="A wildebeest", version=version)

    publisher = client(url, home)
    publisher.publish(SHOP.pack(*map(gnu, range(7)), name="ada/gnus"))
    whole = get(url, q="wildebeest")["results"]
    pages = [get(url, q="wildebeest", limit=2)]
    publisher.publish(SHOP.pack(gnu(3, 2), gnu(4, 2), gnu(9), name="ada/gnus", version=2))
    for pin in ("user/ada/gnu4@2", "user/ada/gnu5@1"):
        publisher.yank(pin, "a test", KEY)
    with closing(open_log(url.data)) as log:
        grant(log, "user/ada/gnu6@1", "verified", "a test")
    for name in ("storage", "registry.key"):
        (tmp_path / name).symlink_to(url.data / name)
    with running_registry(tmp_path) as other:
        while cursor := pages[-1]["next"]:
            pages.append(get((url, other)[len(pages) % 2], q="wildebeest", limit=2, cursor=cursor))
        now = get(other, q="wildebeest")
    assert (len(pages), [hit for page in pages for hit in page["results"]]) == (4, whole)
    assert now == get(url, q="wildebeest")
    versions = dict(zip(names(now), (hit["version"] for hit in now["results"]), strict=True))
    assert versions == {f"gnu{n}": 2 if n == 3 else 1 for n in (0, 1, 2, 3, 4, 6, 9)}


def test_a_page_ends_early_among_many_old_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(search_module, "CANDIDATES", 3)
    with closing(open_log(tmp_path)) as log:
        enter(log, SHOP.pack(SHOP.block("yak_first"), name="ada/first"))
        for version in range(1, 8):
            enter(log, SHOP.pack(SHOP.block("yak_next", version=version), version=version))
        pages = [search(log.view(), Search(q="yak"))]
        while cursor := pages[-1].next:
            pages.append(search(log.view(), Search(q="yak", cursor=cursor)))
    assert [[hit.version for hit in page.results] for page in pages] == [[7], [], [1]]


def test_a_grant_goes_both_ways_and_spares_locks(command, url, tmp_path, home, monkeypatch):
    team = Team(tmp_path, home)
    team.publish("low")
    team.publish("high", ["low"])
    low = team.id("low@1")

    def granted(tier):
        done = command("registry", "grant", low, tier, "--reason", "Looked", "--data", url.data)
        return done["changed"], get(url, f"/v1/entities/{team.id('high')}")["min_trust"]

    assert [granted("verified"), granted("verified")] == [(True, "community"), (False, "community")]
    old = team.workspace("old", team.block("app", ["low"]))
    old.lock()
    assert granted("unverified") == (True, "unverified")
    monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "cold"))
    monkeypatch.chdir(old.root)
    command("sync", "--locked")
    assert lock_of(old.root)[team.id("low")]["trust"] == "verified"
    new = team.workspace(
        "new", team.block("app", ["low"]), config='[policy]\nmin_trust="community"'
    )
    monkeypatch.chdir(new.root)
    assert command("lock", status=1)["errors"][0]["code"] == "policy"
    with closing(open_log(url.data)) as log:
        [leaf] = log.view().events([log.view().grants([low])[-1][1]]).values()
    assert json.loads(leaf)["basis"] == "the operator: Looked"


@pytest.mark.parametrize(
    ("ref", "tier", "code"),
    [
        (LEAF.pin, "official", "forbidden"),
        (LEAF.pin, "gold", "input"),
        ("core/softmax@1", "community", "input"),
        ("user/ada/zebra", "verified", "input"),
        ("ada/tools@9", "verified", "unresolved"),
    ],
)
def test_a_wrong_grant_is_refused(command, url, ref, tier, code):
    refusal = command("registry", "grant", ref, tier, "--data", url.data, status=1)
    assert refusal["errors"][0]["code"] == code


def test_the_indexed_minimum_trust_is_that_of_the_closure(tmp_path):
    chance, blocks = random.Random(0), []
    with closing(open_log(tmp_path)) as log:
        for version in range(1, 6):
            for number in range(6):
                callees = chance.sample(blocks, min(2, len(blocks)))
                blocks.append(
                    SHOP.block(f"b{chance.random():.4f}{number}".replace(".", ""), *callees)
                )
            enter(log, SHOP.pack(*blocks[-6:], version=version))
            grant(log, f"ada/tools@{version}", "verified", "a test")
            for _ in range(4):
                grant(log, chance.choice(blocks).pin, chance.choice(list(GRANTABLE)), "a test")
        floors = set()
        for size in range(2, log.view().size + 1):
            view = log.view().earlier(size)
            nodes = nodes_of(view.releases(view.entity_digests([each.pin for each in blocks])))
            assert view.trust(nodes) == {pin: (n.trust, n.min_trust) for pin, n in nodes.items()}
            floors |= {node.min_trust for node in nodes.values()}
    assert floors == GRANTABLE.keys()
