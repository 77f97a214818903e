"""Authors and their workspaces on one real registry, driven in this process."""

import itertools
import os

import scellis
from scellis.packs.keys import key_path, new_key

from support.authoring import block
from support.closures import write_files

_owners = itertools.count()


class Team:
    """An owner of its own, so that tests can share a registry."""

    def __init__(self, folder, home):
        self.owner = f"o{os.getpid()}x{next(_owners)}"
        self._folder, self._home = folder, home
        self._packs = itertools.count(1)

    def id(self, name):
        return f"user/{self.owner}/{name}"

    def block(self, name, calls=(), **fields):
        return block(self.id(name), map(self.id, calls), **fields)

    def workspace(self, name, *entities, config=""):
        if not key_path(self._home, self.owner).exists():
            new_key(self._home, self.owner)
        pack = (
            f'[pack]\nname = "{self.owner}/{name}"\nversion = 1\nsummary = "S"\nlicense = "MIT"\n'
        )
        root = write_files(self._folder / name, {"scellis.toml": pack + config})
        for files in entities:
            write_files(root / "entities", files)
        return scellis.Workspace(root, device="reference")

    def publish(self, name, calls=(), **fields):
        """One block, in a Pack of its own."""
        workspace = self.workspace(f"p{next(self._packs)}", self.block(name, calls, **fields))
        workspace.lock()
        workspace.publish()

    def pins(self, workspace):
        """This owner's pins in the lock, without their prefix."""
        pins = workspace.lock(check=True).entities
        return {pin.removeprefix(self.id("")) for pin in pins if pin.startswith(self.id(""))}
