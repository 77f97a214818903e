"""What an operator chooses when starting a registry. Each field is an option of `scellis serve`."""

from msgspec import Struct

from scellis.entities import limits
from scellis.registry.protocol.routes import DEFAULT_PORT


class Settings(Struct, frozen=True, kw_only=True):
    data: str
    key_file: str | None = None
    port: int = DEFAULT_PORT
    host: str = "127.0.0.1"
    public_url: str | None = None
    proxies: tuple[str, ...] = ()  # the addresses or networks whose X-Forwarded-For is believed
    private: bool = False
    oidc_issuers: tuple[str, ...] = ()
    upstreams: tuple[str, ...] = ()
    tls_cert: str | None = None
    tls_key: str | None = None
    workers: int = 1
    grace_seconds: float = 30.0
    log_requests: bool = False
    read_rate: str = "6000/minute"  # for each client; these apply where it is `strict`
    run_rate: str = "600/minute"
    write_rate: str = "120/minute"
    report_rate: str = "600/minute"  # for each subscriber, and on any address
    run_seconds: float = 30.0
    run_memory_mib: int = 4096
    run_workers: int = 2
    run_queue: int = 256
    run_request_mib: int = limits.RUN_REQUEST_BYTES // limits.MIB
    pack_mib: int = limits.PACK_BYTES // limits.MIB
    pack_files: int = limits.PACK_FILES

    @property
    def strict(self) -> bool:
        """Whether others than this machine's users can reach the registry."""
        return self.public_url is not None or self.host not in ("127.0.0.1", "::1", "localhost")

    @property
    def in_the_clear(self) -> bool:
        """Whether others reach it over plain HTTP, where no token may be asked for."""
        if self.public_url is None:
            return self.strict and not self.tls_cert
        return not self.public_url.lower().startswith("https:")
