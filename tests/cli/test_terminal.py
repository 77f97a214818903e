"""No text of an author or a registry reaches a terminal as control characters."""

import json
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.cli.main import invoke
from scellis.entities.terminal import printable

from support.closures import write_files
from support.loopback import serving
from support.running import elementwise_kernel, op, script

EVIL = "MARK\x1b[2J\x07\r\x08\x7f\x9b1m\u202e\u2066"
CONTROL = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
JS = json.dumps(EVIL)
WRITERS = f"""
import logging, sys, warnings, typer
from scellis.cli.main import invoke
invoke(["--version"])
text = {EVIL!a}
print(text)
sys.stdout.writelines([text])
sys.stdout.buffer.write(text.encode() + b"\\x9b")
typer.echo(text, color=True)
logging.getLogger("library").warning(text)
warnings.warn(text)
raise RuntimeError(text)
"""


class Rude(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"errors": [{"code": "failed", "message": EVIL, "hint": EVIL}]}).encode()
        self.send_response(400)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def shown(tmp_path, monkeypatch, capsys):
    """Runs a command with and without --json. Both must quote the text, and harmlessly."""
    monkeypatch.chdir(tmp_path)

    def shown(files, *arguments):
        write_files(tmp_path / "entities", files)
        (tmp_path / "scellis.toml").touch()
        for form in ([], ["--json"]):
            invoke([*arguments, *form])
            out, err = capsys.readouterr()
            assert "MARK" in out + err and not CONTROL.search(out + err), out + err
        return json.loads(out)

    return shown


@given(st.text(st.characters(max_codepoint=0x2070)))
def test_json_stays_the_same_document(text):
    screened = printable(json.dumps(text, ensure_ascii=False))
    assert json.loads(screened) == text and not CONTROL.search(screened + printable(text))


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "latin-1"])
def test_every_way_of_writing_is_screened(monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    done = subprocess.run([sys.executable, "-c", WRITERS], capture_output=True)
    out, err = done.stdout.decode(), done.stderr.decode()
    assert (out.count("MARK"), err.count("MARK")) == (4, 3) and not CONTROL.search(out + err)


def test_an_output_and_an_error_of_a_body(shown):
    files = script("says", f"return {{ [{JS}]: {JS} }};") | script("throws", f"throw {JS};")
    result = shown(files, "run", "user/t/says", "--device", "reference")
    assert result["outputs"]["out"] == {EVIL: EVIL}
    shown({}, "run", "user/t/throws", "--device", "reference")


def test_a_summary_a_field_a_file_name_and_an_argument(shown):
    shown(script("told", "return 1;", summary=EVIL[:4] + EVIL[-5:]), "info", "user/t/told")
    shown(script("odd", "return 1;", **{EVIL: 1}), "check")
    shown({"odd.yaml": "[]", f"{EVIL}.yaml": "name: ["}, "check")
    shown({}, "check", EVIL)


def test_a_message_of_the_shader_compiler(shown, adapter):
    files = op("twice", "out = 2 * x", kernels={"forward": [{"id": "user/t/k"}]})
    files["k.wgsl"] = elementwise_kernel("2.0 * MARK /* \x1b[2J \x9b1m \u202e */")
    shown(files, "run", "user/t/twice", "-i", "x=[1]", "--device", "webgpu")


def test_an_answer_of_a_registry(shown, monkeypatch):
    with serving(Rude) as server:
        monkeypatch.setenv("SCELLIS_REGISTRY", server.url)
        shown({}, "add", "user/kim/zscore")
