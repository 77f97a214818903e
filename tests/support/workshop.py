"""A fresh workspace that a test writes entities into."""

from contextlib import ExitStack, contextmanager

import scellis
from scellis.authoring.scaffolding import init


@contextmanager
def workshop(root):
    """Gives a function that writes files under entities/, and opens the workspace as it then is."""
    init(root, "ada/tools")
    (root / "entities").mkdir(exist_ok=True)
    with ExitStack() as stack:

        def write(files, device="webgpu", **options):
            for name, text in files.items():
                (root / "entities" / name).write_text(text)
            return stack.enter_context(scellis.Workspace(root, device=device, **options))

        yield write
