"""The pytest entry point. Every project's run loads it, so it only declares the options."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("scellis", "Scellis (any of these turns the plugin on)").addoption
    add("--scellis", action="store_true", help="Collect workspaces' cases; add marks and fixtures.")
    add("--scellis-device", action="append", metavar="NAME", help="Only this device.")
    add("--scellis-dtype", action="append", metavar="DTYPES", help="Only these dtypes.")
    add(
        "--scellis-kind",
        action="append",
        choices=["generic", "device-generic", "device-specific"],
        help="Only the tests with this mark.",
    )
    add("--scellis-slow", action="store_true", help="Collect the slow cases too.")
    add("--scellis-slots", type=int, metavar="N", help="Share each device among N jobs at most.")
    add("--scellis-lint", action="store_true", help="Refuse tests that have no kind.")
    parser.addini("scellis", "Turn the Scellis plugin on.", "bool")
    parser.addini("scellis_unmarked", "Patterns of test ids that need no kind.", "linelist")


def pytest_configure(config: pytest.Config) -> None:
    options = vars(config.option).items()
    if config.getini("scellis") or any(on for name, on in options if name.startswith("scellis")):
        config.pluginmanager.import_plugin("scellis.pytest_plugin.hooks")
