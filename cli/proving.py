"""`scellis prove`: its selections and its reports."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, Typer

import scellis
from scellis.cli import completion
from scellis.cli.options import Json, Locked, Offline, OptionalRef, Timeout
from scellis.cli.output import note, report
from scellis.entities.errors import ScellisError, refuse_if_any

if TYPE_CHECKING:
    from scellis.authoring.proving import Suite
    from scellis.proofs.cases.picking import Pick
    from scellis.proofs.reports.reporting import Report

app = Typer()

_PARTIAL = "Only a whole `scellis prove` earns receipts, and checks that the cases show something."

_Keywords = Annotated[
    list[str] | None, Option("-k", metavar="WORDS", help="Only cases whose names have them.")
]
_Shard = Annotated[str | None, Option(metavar="I/N", help="Only the Ith of N parts.")]
_Dtypes = Annotated[
    list[str] | None,
    Option("--dtype", metavar="DTYPES", envvar="SCELLIS_TEST_DTYPE", help="Only these kernels."),
]
_Device = Annotated[
    str,
    Option(
        metavar="NAME",
        envvar="SCELLIS_TEST_DEVICE",
        help="auto, webgpu, reference, or a name from `scellis devices`.",
        autocompletion=completion.devices,
    ),
]
_Slots = Annotated[
    int | None,
    Option(metavar="N", min=1, envvar="SCELLIS_SLOTS", help="Share the device among N jobs."),
]


@app.command()
def prove(
    ref: OptionalRef = None,
    force: Annotated[bool, Option("--force", help="Prove again what has a receipt.")] = False,
    keywords: _Keywords = None,
    shard: _Shard = None,
    dtypes: _Dtypes = None,
    slow: Annotated[bool, Option("--slow", help="Run the slow cases too.")] = False,
    list_only: Annotated[bool, Option("--list", help="Name the cases; run none.")] = False,
    compile_only: Annotated[
        bool, Option("--compile-only", help="Only compile the kernels; needs no device.")
    ] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    plot: Annotated[Path | None, Option(metavar="DIR", help="Draw failures' errors.")] = None,
    golden: Annotated[bool, Option("--golden", help="Compare with golden/ too.")] = False,
    accept: Annotated[bool, Option("--accept", help="Write the outputs to golden/.")] = False,
    slots: _Slots = None,
    device: _Device = "auto",
    timeout: Timeout = None,
    locked: Locked = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Test kernels against their references and check gradients; keep the receipts."""
    pick = _pick(keywords or [], dtypes or [], shard, slow)
    some_cases = bool(keywords or shard or slow or golden or accept)
    if compile_only and (some_cases or list_only or plot):
        raise BadParameter("it runs no cases", param_hint="--compile-only")
    if accept and shard:
        raise BadParameter("shards would overwrite each other's files", param_hint="--accept")
    workspace = scellis.Workspace(locked=locked, offline=offline, device=device, timeout=timeout)
    if junit or plot:
        _check_destinations(workspace.root, junit, plot)
    goldens = _golden_folder(workspace.root) if golden or accept else None
    with closing(workspace.suite(ref, pick)) as suite:
        suite.slots = slots
        if list_only:
            names = [case.name for cases in suite.picked().values() for case in cases]
            report(json, {"cases": names}, names)
            return
        if compile_only:
            found = suite.compile()
        elif some_cases:
            found = _run_cases(suite, plot, goldens, accept=accept)
        else:
            found = suite.prove(force=force)
            found = _by_case(suite, found, plot) if junit or plot else found
        if junit:
            _write_junit(junit, found)
        _print(suite, found, json, [_PARTIAL] * (some_cases or compile_only))


def _pick(keywords: list[str], dtypes: list[str], shard: str | None, slow: bool) -> "Pick":
    from scellis.proofs.cases.picking import Pick, parse_dtypes, parse_keywords, parse_shard

    try:
        part = None if shard is None else parse_shard(shard)
        return Pick(parse_keywords(keywords), parse_dtypes(dtypes), part, slow)
    except ScellisError as error:
        raise BadParameter(f"{error.problems[0].message}; {error.problems[0].hint}") from None


def _check_destinations(root: Path | None, junit: Path | None, plots: Path | None) -> None:
    from scellis.project.destinations import check_destination

    if junit:
        check_destination(junit, root, makes_folders=True)
    if plots:
        check_destination(plots, root, is_folder=True, makes_folders=True)
        for path in plots.glob("*.svg"):  # The failures will choose the names.
            check_destination(path, root)


def _golden_folder(root: Path | None) -> Path:
    if root is None:
        raise ScellisError.of("input", "golden outputs need a workspace", "run `scellis init`")
    return root / "golden"


def _run_cases(
    suite: "Suite", plots: Path | None, golden: Path | None, *, accept: bool
) -> "Report":
    from scellis.proofs.reports.golden import Golden
    from scellis.proofs.reports.keepsakes import Keepsakes

    files = Golden(golden) if golden else None
    found = suite.run(suite.picked(), Keepsakes(plots, files, accept) if plots or files else None)
    if accept and any(each.is_bad for each in found.results):
        note("nothing was accepted, since not every case passed")
    elif accept and files:
        files.save()
        note(f"the accepted outputs are in {golden}")
    return found


def _by_case(suite: "Suite", found: "Report", plots: Path | None) -> "Report":
    from scellis.proofs.reports.keepsakes import Keepsakes

    return suite.by_case(found, Keepsakes(plots) if plots else None)


def _write_junit(path: Path, found: "Report") -> None:
    from scellis.entities.files import replacing
    from scellis.proofs.reports.junit import junit_xml

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        stream.write(junit_xml(found))


def _print(suite: "Suite", found: "Report", as_json: bool, notes: list[str]) -> None:
    """With --json, a refusal is its errors alone."""
    from scellis.proofs.reports.reporting import describe_device, lines_of, notes_of

    problems, notes = suite.problems(found), [*notes_of(found), *notes]
    if not (as_json and problems):
        document = {"device": found.device, "results": found.results, "notes": notes}
        lines = [f"On {describe_device(found.device)}", *lines_of(found.results), *notes]
        lines = lines if found.results else ["There is nothing to prove"]
        report(as_json, document | {"receipts": found.receipts or []}, lines)
    refuse_if_any(problems)
