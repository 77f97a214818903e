"""A registry that others reach: names, tokens, rates, TLS, caches, logs and several processes."""

import datetime
import json
import socket
import subprocess
import time

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

from scellis.entities.digests import digest_of
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.ledger.data import Data
from scellis.registry.server.settings import Settings
from scellis.registry.server.starting import serve

from support.packing import Workshop
from support.registries import client, refused, running_registry

PUBLIC = "https://packs.test"
SMALL, LARGE = bytes(range(256)) * 4, bytes(range(256)) * 5000
SHOP = Workshop()
PACK = SHOP.pack(SHOP.block("same", more_files={"small.bin": SMALL, "large.bin": LARGE}))
RUN = {"ref": "absent"}  # is admitted, and then needs no worker


def bearer(data, scope):
    return {"Authorization": f"Bearer {Grants(Data(data).storage).issue(scope, 'test')[1]}"}


def test_a_public_name_is_answered_and_runs_need_a_token(tmp_path):
    with running_registry(tmp_path, public_url=PUBLIC) as url:

        def status(**headers):
            return url.request("GET", "/v1/entities/relu", headers=headers).status

        assert status(Host="packs.test", Origin=PUBLIC) == status(Host="192.0.2.7:80") == 200
        assert status(Host="pages.test") == status(Host="packs.test.pages.test") == 403
        assert status(Host="packs.test", Origin="https://pages.test") == 403
        denied = url.request("POST", "/v1/run", RUN)
        assert (denied.status, denied.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert url.request("POST", "/v1/run", RUN, headers=bearer(tmp_path, "read")).status == 401
        assert url.request("POST", "/v1/run", RUN, headers=bearer(tmp_path, "run")).status == 404


def test_a_local_registry_refuses_what_a_proxy_passes_on(public):
    for name in ("Forwarded", "X-Forwarded-For", "X-Real-IP"):
        answer = public.request("POST", "/v1/run", RUN, headers={name: "192.0.2.9"})
        assert answer.status == 403 and "--public-url" in answer.json()["errors"][0]["hint"]


def test_no_page_asks_for_a_token_over_plain_http(tmp_path):
    with running_registry(tmp_path, public_url="http://packs.test") as url:
        page = url.request("GET", "/core/relu").data.decode()
    assert "scellis run core/relu@1" in page and 'id="token"' not in page


def test_a_run_with_effects_is_not_told_to_allow_them_here(public, team):
    team.publish("timer", body="ctx.now(); return x;", effects=["clock"])
    (error,) = public.request("POST", "/v1/run", {"ref": team.id("timer")}).json()["errors"]
    assert error["code"] == "consent" and "on your machine" in error["hint"]


@pytest.mark.parametrize(("proxies", "other"), [([], 429), (["127.0.0.0/8"], 200)])
def test_rates_follow_a_forwarded_address_only_from_a_declared_proxy(tmp_path, proxies, other):
    with running_registry(tmp_path, public_url=PUBLIC, read_rate="2/hour", proxies=proxies) as url:

        def read(address):
            return url.request("GET", "/v1/checkpoint", headers={"X-Forwarded-For": address})

        assert [read("2001:db8::1").status for _ in range(3)] == [200, 200, 429]
        assert 3500 < int(read("2001:db8::2").headers["Retry-After"]) <= 3600
        assert read("192.0.2.9, 2001:db8::1").status == 429  # The client wrote the first itself.
        assert read("192.0.2.9").status == other
        assert url.request("GET", "/healthz").status == 200


def test_blobs_and_batches_can_be_cached_and_fetched_in_ranges(tmp_path, home):
    with running_registry(tmp_path) as url:
        missing = url.request("GET", f"/v1/blobs/{digest_of(SMALL)}")
        assert (missing.status, missing.headers["Cache-Control"]) == (404, "no-store")
        client(url, home).publish(PACK)
        assert url.request("GET", "/v1/checkpoint").headers["Cache-Control"] == "no-store"
        contents = {f"/v1/blobs/{digest_of(data)}": data for data in (SMALL, LARGE)}
        contents["/v1/batches/0"] = Data(tmp_path).storage.get("log/0")
        for path, data in contents.items():
            whole, tag = url.request("GET", path), f'"{digest_of(data)}"'
            assert (whole.data, whole.headers["ETag"]) == (data, tag)
            assert whole.headers["Cache-Control"] == "public, max-age=31536000, immutable"
            for headers, expected in [
                ({"If-None-Match": f'"other", W/{tag}'}, (304, b"")),
                ({"If-None-Match": '"other"'}, (200, data)),
                ({"Range": "bytes=3-9"}, (206, data[3:10])),
                ({"Range": "bytes=3-99999999", "If-Range": tag}, (206, data[3:])),
                ({"Range": "bytes=-5"}, (206, data[-5:])),
                ({"Range": "bytes=3-9", "If-Range": '"other"'}, (200, data)),
                ({"Range": "bytes=9-3"}, (200, data)),
            ]:
                answer = url.request("GET", path, headers=headers)
                assert (answer.status, answer.data) == expected, headers
            past = url.request("GET", path, headers={"Range": f"bytes={len(data)}-"})
            assert (past.status, past.headers["Content-Range"]) == (416, f"bytes */{len(data)}")


def test_a_private_registry_is_never_publicly_cached_and_logs_no_secret(tmp_path, home):
    data, path = tmp_path / "data", f"/v1/blobs/{digest_of(SMALL)}"
    with running_registry(data) as url:
        client(url, home).publish(PACK)
    options = {"private": True, "log_requests": True, "stderr": subprocess.PIPE}
    with running_registry(data, **options) as url:
        token = bearer(data, "read")
        assert url.request("GET", path).status == url.request("GET", "/metrics").status == 401
        for more in ({}, {"Range": "bytes=0-1"}, {"If-None-Match": "*"}):
            answer = url.request("GET", path, headers=token | more)
            assert answer.headers["Cache-Control"].startswith("private,")
        url.request("GET", "/x%0A%7B%22event%22:%22forged%22%7D%1B?key=scellis_read", headers=token)
        url.stop()
        text = url.process.stderr.read()
    assert [json.loads(line)["event"] for line in text.splitlines()] == ["request"] * 6 + [
        "stopping"
    ]
    assert "scellis_read" not in text and "\x1b" not in text


def write_certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    certificate = builder.add_extension(names, False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path.write_bytes(certificate.public_bytes(pem))
    path.with_suffix(".key").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    return {"tls_cert": path, "tls_key": path.with_suffix(".key")}


def test_the_client_publishes_over_tls_to_a_certificate_that_it_trusts(tmp_path, home, monkeypatch):
    with running_registry(tmp_path / "data", **write_certificate(tmp_path / "own.pem")) as url:
        assert url.startswith("https://127.0.0.1:")
        named = f"https://localhost:{url.port}"
        with refused("failed", "certificate"):
            client(named, home).publish(PACK)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
        assert client(named, home).publish(PACK).created


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"tls_cert": "absent.pem"}, "can't use the certificate"),
        ({"tls_key": "own.key"}, "needs a certificate"),
        ({"read_rate": "often"}, "not a rate"),
        ({"public_url": "packs.test"}, "not the URL"),
        ({"proxies": ("*",)}, "--proxy"),
        ({"proxies": ("127.0.0.1",)}, "behind a proxy"),
        ({"private": True, "public_url": "http://packs.test"}, "unencrypted"),
        ({"run_seconds": float("nan")}, "--timeout"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_is_written(tmp_path, setting, words):
    with refused("input", words):
        serve(Settings(data=str(tmp_path / "data"), port=0, **setting), print)
    assert not (tmp_path / "data").exists()


def test_processes_share_one_log_and_one_count_and_replace_each_other(tmp_path, home):
    def counts():
        families = text_string_to_metric_families(url.request("GET", "/metrics").data.decode())
        (requests,) = (each for each in families if each.name == "scellis_requests")
        return {(it.labels["endpoint"], it.labels["status"]): it.value for it in requests.samples}

    def read_from(answering, resting):
        resting.suspend()
        assert url.request("GET", "/v1/entities/user/ada/same").status == 200
        assert url.request("GET", f"/absent/{answering.pid}").status == 404
        resting.resume()

    with running_registry(tmp_path, workers=2) as url:
        parent = psutil.Process(url.process.pid)
        first, second = parent.children()
        client(url, home).publish(PACK)
        read_from(first, second)
        read_from(second, first)
        first.kill()
        while not (replacements := set(parent.children()) - {first, second}):
            time.sleep(0.05)
        read_from(third := replacements.pop(), second)
        assert counts()["GET /v1/entities/{ref}", "200"] == 3
        assert counts()["other", "404"] >= 2  # The last may be counted just after its answer.
        assert url.stop() == 0
        assert not (second.is_running() or third.is_running())


def test_a_kept_answer_gives_way_to_what_another_process_committed(tmp_path, home):
    def versions():
        return [
            reader.request("GET", "/v1/entities/user/ada/same").json()["version"] for _ in "abc"
        ]

    with running_registry(tmp_path) as writer, running_registry(tmp_path) as reader:
        client(writer, home).publish(PACK)
        assert versions() == [1, 1, 1]
        client(writer, home).publish(SHOP.pack(SHOP.block("same", version=2), version=2))
        assert versions() == [2, 2, 2]


def test_processes_end_when_their_parent_is_killed(tmp_path):
    with running_registry(tmp_path, workers=2, stderr=subprocess.PIPE) as url:
        url.process.kill()
        assert url.process.stderr.read().count('"stopping"') == 2  # reads until both have ended
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", url.port))
