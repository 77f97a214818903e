"""What a real browser finds wrong with a page."""

from pathlib import Path
from urllib.parse import urlsplit

from support.missing import give_up

AXE = Path(__file__).parents[2] / ".axe/node_modules/axe-core/axe.min.js"


def serious_faults(page):
    """axe-core's serious and critical findings. DevTools runs it, so the page's policy stands."""
    if not AXE.is_file():
        give_up("no axe-core: run `scripts/setup --tests`")
    page.evaluate(f"() => {{ {AXE.read_text()} }}")
    return [
        (fault["id"], [node["html"][:200] for node in fault["nodes"][:3]])
        for fault in page.evaluate("axe.run()")["violations"]
        if fault["impact"] in ("serious", "critical")
    ]


def watch(page):
    """A list that gathers dialogs, script errors, policy violations and requests off loopback."""
    seen = []

    def on_dialog(dialog):
        seen.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_console(message):
        if "Content Security Policy" in message.text:
            seen.append(message.text)

    def on_request(request):
        url = urlsplit(request.url)
        local = url.hostname == "127.0.0.1" or f".{url.hostname}".endswith(".localhost")
        if url.scheme.startswith(("http", "ws")) and not local:
            seen.append(f"request: {request.url}")

    page.on("dialog", on_dialog)
    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: seen.append(f"error: {error}"))
    return seen
