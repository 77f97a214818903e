"""`run --view`: one output of a run, shown through a viewer."""

from collections.abc import Mapping
from pathlib import Path

from scellis.cli.values import read_attrs
from scellis.engine.pictures import picture_of
from scellis.engine.results import RunResult, spelled
from scellis.entities.errors import ScellisError
from scellis.entities.files import replacing
from scellis.entities.roles.interfaces import VIEWER
from scellis.entities.schema.records import Runnable
from scellis.project.destinations import check_destination
from scellis.running.loaded import Loaded


class View:
    """What can be refused before the run is refused on creation, and by `save_to`."""

    def __init__(
        self,
        viewer: Loaded,
        attrs: Mapping[str, str],
        shown: Runnable,
        output: str | None,
    ) -> None:
        if viewer.record.taxonomy != VIEWER:
            message = f"{viewer.pin} is a {viewer.record.taxonomy}, not a viewer"
            raise ScellisError.of("input", message, "`scellis search viewer` finds some")
        self._viewer = viewer
        self._path: Path | None = None
        self._attrs = read_attrs(attrs, viewer.record)
        self._output = _chosen_output(shown, output)

    def save_to(self, path: Path | None, root: Path | None, as_json: bool) -> None:
        """Without a path, the picture is printed."""
        form = self._viewer.record.outputs[0].name
        if path:
            is_named = path.suffix.lower() == f".{form}"
            check_destination(path, root, None if is_named else f"end its name in .{form}")
        elif form == "png" and not as_json:
            message = f"{self._viewer.pin} gives a PNG, which a terminal can't show"
            raise ScellisError.of("input", message, "add -o FILE.png")
        self._path = path

    def show(self, result: RunResult) -> dict[str, str]:
        """Draw and save the picture, and give it as JSON. The viewer's calls join the run's."""
        given = {self._viewer.record.inputs[0].name: result.outputs[self._output]}
        drawn = self._viewer.execute(given, self._attrs)
        picture = picture_of(drawn.outputs)
        result.calls.extend([call for call in drawn.calls if call not in result.calls])
        result.notes.extend(drawn.notes)
        if self._path:
            with replacing(self._path) as stream:
                stream.write(picture.data)
        text = picture.data.decode() if picture.suffix == ".svg" else spelled(picture.data)
        about = {"viewer": self._viewer.pin, "output": self._output, "type": picture.media_type}
        return about | {"data": text}


def _chosen_output(record: Runnable, name: str | None) -> str:
    tensors = [port.name for port in record.outputs if port.is_tensor]
    if name in tensors or (name is None and len(tensors) == 1):
        return name or tensors[0]
    if not tensors:
        raise ScellisError.of("input", f"{record.pin} gives no tensor to show")
    fault = "gives several tensors" if name is None else f"gives no tensor {name!r:.70}"
    hint = f"choose one with --view-output: {', '.join(tensors)}"
    raise ScellisError.of("input", f"{record.pin} {fault}", hint)
