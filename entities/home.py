"""Where keys, the content store, receipts and caches live."""

import os
from contextlib import suppress
from pathlib import Path


def scellis_home() -> Path:
    """A missing one is made for this user alone, since it will hold private registries' content."""
    if not os.path.lexists(home := _chosen()):
        with suppress(OSError):  # What has to write there says so.
            home.mkdir(0o700, parents=True)
    return home


def _chosen() -> Path:
    if chosen := os.environ.get("SCELLIS_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("scellis", appauthor=False)
