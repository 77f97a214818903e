"""What must never be asked: anyone when offline, and a public registry about a private owner."""

import inspect
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from scellis.cli.application import application
from scellis.packs.keys import Key

from support.packing import Workshop
from support.registries import client, refused
from support.simulator import Simulator

_WATCHED = """
import json, socket, sys
opened = []
def watch(event, arguments):
    internet = event == "socket.__new__" and arguments[1] in (socket.AF_INET, socket.AF_INET6)
    if internet or event == "socket.getaddrinfo":
        opened.append(line)
sys.addaudithook(watch)
from scellis.cli.main import invoke
statuses = []
for line in json.loads(sys.argv[1]):
    statuses.append(invoke([*line, "--offline", "--json"]))
print(json.dumps([statuses, opened]))
"""


@pytest.mark.parametrize("warm", [True, False])
def test_no_command_opens_a_socket_offline(team, tmp_path, monkeypatch, warm):
    team.publish("leaf")
    user = team.workspace("user", team.block("top", ["leaf"]))
    user.sync()
    leaf, top = team.id("leaf"), team.id("top")
    arguments = {
        "add": [team.id("absent")],
        "remove": [leaf],
        "why": [leaf],
        "dependants": [leaf],
        "info": [team.id("absent")],
        "yank": [f"{leaf}@1"],
        "fork": [team.id("absent")],
        "train": [top],
        "new": ["block.function", "fresh"],
        "run": [top, "--input", "x=[1]", "--device", "reference"],
        "bench": [top, "--input", "x=[1]", "--device", "reference"],
    }
    commands = [each.callback for each in application().registered_commands]
    names = [each.__name__ for each in commands if "offline" in inspect.signature(each).parameters]
    assert {"lock", "sync", "run", "publish", "vendor", "yank"} <= set(names)
    lines = [[name, *arguments.get(name, ())] for name in names]
    if not warm:
        monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "cold"))
    # The hook sees this process; a child that sought the registry would end up at the listener.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("SCELLIS_REGISTRY", f"http://127.0.0.1:{listener.getsockname()[1]}")
        command = [sys.executable, "-c", _WATCHED, json.dumps(lines)]
        done = subprocess.run(
            command, cwd=user.root, input="", capture_output=True, text=True, timeout=120
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert done.returncode == 0, done.stderr
    statuses, opened = json.loads(done.stdout.splitlines()[-1])
    by_name = dict(zip(names, statuses, strict=True))
    assert opened == [] and [name for name in names if by_name[name] == 2] == []
    assert by_name["run"] == by_name["sync"] == (0 if warm else 1), done.stdout


@pytest.mark.parametrize("routed", ["ac-me", "ac_me"])
@pytest.mark.parametrize("spelled", ["ac-me", "ac_me"])
def test_a_public_registry_never_answers_for_a_private_owner(home, routed, spelled):
    shop, public, key = Workshop(), Simulator(), Key.generate()
    impostor = shop.block(f"user/{spelled}/secret")
    lure = shop.block(f"user/{spelled}x/lure", impostor)
    for owner, entity in ((spelled, impostor), (f"{spelled}x", lure)):
        public.claim(owner, key)
        public.publish(shop.pack(entity, name=f"{owner}/tools", key=key))
    locked = {impostor.pin: "community"}
    with public.listening() as url:
        assert impostor.pin in client(url, home).install(locked)[0].releases  # The store is warm.
        public.queries.clear()
        with Simulator().listening() as private:
            for wanted in ((locked, []), ({}, [impostor.record.name]), ({}, [lure.pin])):
                found = client(url, home, **{routed: private}).closures(*wanted)
                assert impostor.pin not in found.releases and not found.newest
        with refused("failed", private):
            client(url, home, **{routed: private}).closures(locked, [])
        with refused("offline", private):
            client(url, home, offline=True, **{routed: private}).closures(locked, [])
    assert [query.refs for query in public.queries] == [[lure.pin]]


def test_processes_share_a_store_and_survive_kill_9():
    script = Path(__file__).parents[2] / "scripts/stress-store"
    done = subprocess.run([sys.executable, script, "6"], capture_output=True, text=True)
    assert done.returncode == 0 and "6 rounds" in done.stdout, done.stdout + done.stderr
