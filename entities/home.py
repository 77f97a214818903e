"""Where keys, the content store, receipts and caches live."""

import os
from pathlib import Path


def scellis_home() -> Path:
    if chosen := os.environ.get("SCELLIS_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("scellis", appauthor=False)
