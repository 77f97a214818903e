"""The command that serves a registry."""

from typing import Annotated

from typer import Option, Typer

from scellis.cli.options import Json
from scellis.cli.output import report
from scellis.cli.storing import DataOption, KeyFile
from scellis.entities.home import scellis_home
from scellis.registry.server.settings import Settings

app = Typer()
_DEFAULT = Settings(data="")

Rate = Annotated[
    str, Option(metavar="RATE", help="For each client of a registry that others reach.")
]
Mebibytes = Annotated[int, Option(min=1, metavar="MIB", help="The most that one may take.")]


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = _DEFAULT.port,
    data: DataOption = None,
    key_file: KeyFile = None,
    timeout: Annotated[
        float, Option(help="The seconds that a run may take.")
    ] = _DEFAULT.run_seconds,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to bind.")] = _DEFAULT.host,
    public_url: Annotated[str | None, Option(metavar="URL", help="As others reach it.")] = None,
    proxy: Annotated[
        list[str] | None, Option(metavar="NETWORK", help="Believe its X-Forwarded-For.")
    ] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="A PEM certificate chain.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="Its private key.")] = None,
    workers: Annotated[int, Option(min=1, max=256, help="Serving processes.")] = _DEFAULT.workers,
    grace: Annotated[
        float, Option(help="The seconds that requests get to finish.")
    ] = _DEFAULT.grace_seconds,
    log_requests: Annotated[bool, Option("--log-requests", help="Log reads and runs too.")] = False,
    read_rate: Rate = _DEFAULT.read_rate,
    run_rate: Rate = _DEFAULT.run_rate,
    write_rate: Rate = _DEFAULT.write_rate,
    report_rate: Annotated[
        str, Option(metavar="RATE", help="For each subscriber of the relay, on any address.")
    ] = _DEFAULT.report_rate,
    run_workers: Annotated[
        int, Option(min=1, help="Runs at once, in each process.")
    ] = _DEFAULT.run_workers,
    run_queue: Annotated[int, Option(min=0, help="Runs that may wait.")] = _DEFAULT.run_queue,
    run_memory: Mebibytes = _DEFAULT.run_memory_mib,
    run_request: Mebibytes = _DEFAULT.run_request_mib,
    pack_size: Mebibytes = _DEFAULT.pack_mib,
    pack_files: Annotated[int, Option(min=1, help="The most in a Pack.")] = _DEFAULT.pack_files,
    private: Annotated[bool, Option("--private", help="Reading needs a token too.")] = False,
    oidc_issuer: Annotated[
        list[str] | None, Option(metavar="URL", help="Believe its CI jobs' tokens.")
    ] = None,
    upstream: Annotated[
        list[str] | None,
        Option(help="A registry to copy pins from: URL[,key=KEY][,token-env=VARIABLE]."),
    ] = None,
    json: Json = False,
) -> None:
    """Serve a registry, on 127.0.0.1 unless told otherwise."""
    from scellis.registry.server import starting

    def ready(url: str, key: str) -> None:
        report(json, {"url": url, "key": key}, [f"Serving {url} with the key {key}"])

    settings = Settings(
        data=data or str(scellis_home() / "registry"),
        key_file=str(key_file) if key_file else None,
        port=port,
        upstreams=tuple(upstream or ()),
        run_seconds=timeout,
        host=host,
        public_url=public_url,
        proxies=tuple(proxy or ()),
        tls_cert=tls_cert,
        tls_key=tls_key,
        workers=workers,
        grace_seconds=grace,
        log_requests=log_requests,
        read_rate=read_rate,
        run_rate=run_rate,
        write_rate=write_rate,
        report_rate=report_rate,
        run_workers=run_workers,
        run_queue=run_queue,
        run_memory_mib=run_memory,
        run_request_mib=run_request,
        pack_mib=pack_size,
        pack_files=pack_files,
        private=private,
        oidc_issuers=tuple(oidc_issuer or ()),
    )
    starting.serve(settings, ready)
