"""What an operator chooses when starting a registry. Each field is an option of `scellis serve`."""

from msgspec import Struct

from scellis.registry.routes import DEFAULT_PORT


class Settings(Struct, frozen=True, kw_only=True):
    data: str
    port: int = DEFAULT_PORT
    run_seconds: float = 30.0
