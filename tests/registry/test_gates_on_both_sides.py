"""Each clause of the gates: refused alike by `scellis publish` and by the server itself."""

import io
import json
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from scellis.cli.main import invoke
from scellis.packs.archive import write_pack
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Receipt
from scellis.registry.server import checking
from scellis.resolver.closure import Closure, Node

from support.authoring import block
from support.closures import write_files
from support.owners import signed_for
from support.packing import Workshop
from support.registries import refused

SHOP = Workshop()
LEAF, OP = SHOP.block("leaf"), SHOP.op("double")
PEM = "-----BEGIN OPENSSH " + "PRIVATE KEY-----"


def receipts_for(op):
    due = obligations(Closure({op.pin: Node(op)}, SHOP.blobs.__getitem__), [op.pin])
    return [
        Receipt(obligation=each, device=None, runner="a claim", outcome="passed") for each in due
    ]


def with_files(*names, content=b"1"):
    return SHOP.pack(SHOP.block("leaf", more_files=dict.fromkeys(names, content)))


FAULTS = {
    "which is not in this Pack": SHOP.pack(SHOP.block("top", LEAF)),
    "which no call site names": SHOP.pack(LEAF, SHOP.block("top", LEAF, body="return x;\n")),
    "doesn't pin": SHOP.pack(SHOP.block("top", body='return ctx.op("relu", x);\n')),
    "no passing receipt binds": SHOP.pack(
        OP, receipts=receipts_for(SHOP.op("double", summary="Old"))
    ),
    "`summary` is missing": SHOP.pack(LEAF, summary=""),
    "not a valid SPDX expression": SHOP.pack(LEAF, license="MIT or whatever"),
    "'notes.txt' holds a private key": with_files("notes.txt", content=PEM.encode()),
    "'README' holds a private key": SHOP.pack(LEAF, extras={"README": PEM.encode()}),
    "leaf@1 holds a private key": SHOP.pack(
        SHOP.block("leaf", description='{"scellis_private_key": 1}')
    ),
    "'../secret' is not a safe": with_files("../secret"),
    "'/etc/secret' is not a safe": with_files("/etc/secret"),
    "differ only in case": with_files("a.bin", "A.bin"),
    "'Data' and 'data' differ only in case": with_files("Data/a", "data/b"),
}


def archive(pack):
    write_pack(pack, stream := io.BytesIO())
    return stream.getvalue()


@pytest.fixture
def publish(team, capsys, monkeypatch, tmp_path):
    def run(*arguments, folder=tmp_path, status=1):
        monkeypatch.chdir(folder)
        capsys.readouterr()
        assert invoke(["publish", *arguments, "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def both(public, publish, tmp_path):
    def messages(pack, data=None):
        (tmp_path / "pack.zip").write_bytes(data := data or archive(pack))
        response = public.request("POST", "/v1/packs", data, headers=signed_for(public, pack))
        assert response.status in (400, 422)
        answers = response.json(), publish("pack.zip", "--dry-run")
        there, here = ([error["message"] for error in each["errors"]] for each in answers)
        assert there == here
        return here

    return messages


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_gets_the_same_refusal(both, cause):
    assert any(cause in message for message in both(FAULTS[cause]))


def test_a_refusal_lists_all_that_failed(both):
    messages = both(SHOP.pack(OP, SHOP.block("top", LEAF), summary="", license=""))
    gates = [message.partition(" ")[0] for message in messages]
    assert gates == ["lockfile", "receipts", "metadata", "licence"]


def test_a_member_that_is_a_symbolic_link(both):
    pack, linked = with_files("table", content=b"../secret"), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive(pack))) as old, zipfile.ZipFile(linked, "w") as new:
        for member in old.infolist():
            if (data := old.read(member)) == b"../secret":
                member.external_attr = (stat.S_IFLNK | 0o777) << 16
            new.writestr(member, data)
    assert "is a symbolic link" in both(pack, linked.getvalue())[0]


def test_a_dry_run_lists_each_file_with_its_size(team, publish, public):
    files = team.block("one", files=["data/t.bin"]) | {"data/t.bin": b"12345", "unlisted": b"1"}
    (workspace := team.workspace("sized", files)).lock()
    write_files(workspace.root, {"README.md": "Hi"})
    listed = publish("--dry-run", folder=workspace.root, status=0)["files"]
    assert listed == [["README.md", 2], ["data/t.bin", 5], ["one.js", len(files["one.js"])]]
    assert public.request("GET", f"/v1/entities/{team.id('one')}").status == 404


@pytest.mark.parametrize(
    ("listed", "link", "cause"),
    [
        (["key.txt"], None, "holds a private key"),
        (["a.bin", "A.bin"], None, "case"),
        (["../../outside"], None, "not a plain relative path"),
        (["link"], "entities/link", "symbolic link"),
        ([], "README.md", "symbolic link"),
    ],
)
def test_a_workspace_with_an_unsafe_file(team, publish, tmp_path, listed, link, cause):
    files = block(team.id("one"), files=listed) | {"key.txt": PEM, "a.bin": "1", "A.bin": "2"}
    root = team.workspace("unsafe", files).root
    (tmp_path / "outside").write_text("secret")
    if link:
        (root / link).symlink_to(tmp_path / "outside")
    assert any(cause in error["message"] for error in publish(folder=root)["errors"])


def slow_pack(name):
    """Its reference takes seconds to check."""
    op = SHOP.op(
        name, reference="".join(f"let v{n} = x + {n}\n" for n in range(40_000)) + "out = x\n"
    )
    return SHOP.pack(op, name=f"ada/{name}")


def test_a_slow_check_ends_at_its_limit_and_the_next_one_works(monkeypatch):
    with monkeypatch.context() as patch, refused("limit", "check of 'ada/slow@1'.*time limit"):
        patch.setattr(checking, "MOST_SECONDS", 0.3)
        checking.checked(slow_pack("slow"), lambda _: None)
    monkeypatch.setattr(checking, "SENT_BYTES", 0)
    [problem] = checking.checked(FAULTS["'notes.txt' holds a private key"], lambda _: None)
    assert "private key" in problem.message


def test_the_server_parses_in_a_worker_and_outlives_it(public):
    pack, server = slow_pack("slow"), psutil.Process(public.process.pid)

    def parsing():
        workers = (each for each in server.children() if "gates" in each.cmdline()[-1])
        return [each for each in workers if each.cpu_percent(0.1) > 10]

    with ThreadPoolExecutor() as pool:
        request = {"headers": signed_for(public, pack)}
        sent = pool.submit(public.request, "POST", "/v1/packs", archive(pack), **request)
        while not (busy := parsing()):
            assert not sent.done()
        assert public.request("GET", "/v1/search?q=softmax").status == 200
        assert not sent.done()
        busy[0].kill()
        assert sent.result().json()["errors"][0]["code"] == "failed"
