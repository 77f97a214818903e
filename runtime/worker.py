"""The worker that runs entities."""

from scellis.runtime.devices import Profile
from scellis.runtime.serving import serve


def _profiles(_: None) -> list[Profile]:
    from scellis.runtime.gpu import adapters

    return list(adapters())


if __name__ == "__main__":
    serve({"profiles": _profiles})
