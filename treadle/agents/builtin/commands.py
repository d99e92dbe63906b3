"""Runs `bash` and the editor within the agent's box, and words the outcome for the model."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from treadle.agents.builtin import images
from treadle.agents.builtin.record import ToolResult
from treadle.agents.builtin.servers import new_resident, resident_of
from treadle.agents.builtin.toolbox import Bash, Editor
from treadle.agents.session import Session
from treadle.process.resident import Resident
from treadle.process.sandbox.box import Box
from treadle.process.sandbox.levels import level_of
from treadle.process.spawn import Command, Finished, shell, spawn
from treadle.storage.secrets import MASK
from treadle.storage.slow_commands import note_duration

OUTPUT_LIMIT = 20_000

_ABOUT_THE_MASK = (
    f"{MASK} is shown in place of what looks like a secret. Files and commands have the real value: "
    "leave it as it is, and never write the mask in its place."
)
_EDITOR_SECONDS = 60
# Long enough for most servers to find that they cannot start.
_FIRST_SECONDS = 1
# Passed as text, since the place where treadle is installed may be out of the sandbox's reach.
_EDITOR = files(__package__).joinpath("editor.py").read_text(encoding="utf-8")


async def run_command(session: Session, tool: Bash | Editor, key: str) -> ToolResult:
    """`key` names the call within its iteration, and is the same when it runs again after a crash."""
    box = session.box
    argv: Sequence[str]
    if isinstance(tool, Bash):
        argv, stdin, timeout = shell(tool.command, strict=False), b"", tool.timeout
    else:
        argv = [str(Path(sys.executable).resolve()), "-I", "-S", "-X", "utf8", "-c", _EDITOR]
        stdin, timeout = await _editor_request(tool, box), _EDITOR_SECONDS
        box = replace(box, read=(*box.read, Path(sys.base_prefix)))
    env = session.environment | {"TREADLE_IDEMPOTENCY_KEY": f"{session.folder.run_id}/{session.key}/{key}"}
    command = Command(argv, min(timeout, session.seconds_left), stdin, env, OUTPUT_LIMIT)
    resident = await resident_of(session)
    if isinstance(tool, Bash) and tool.background:
        return await _keep_running(resident or new_resident(session), command, key)
    finished = await (resident.run(command) if resident else spawn(session.folder, box, command))
    note_duration(session.folder, finished.duration_s)

    if finished.exit_code is None:
        return _result(finished, f"Timed out after {command.timeout:.3g} s, and was ended.")
    if isinstance(tool, Bash):
        return _result(finished, f"Exit code {finished.exit_code}.")
    image = images.copied_image(box) if tool.command == "view" and not finished.exit_code else None
    return _result(finished, "").but(images=(image,) if image else ())


async def _keep_running(resident: Resident, command: Command, key: str) -> ToolResult:
    log = f"server{key.removeprefix('tool').replace('/', '-')}.log"
    kept = await resident.keep(replace(command, timeout=min(command.timeout, _FIRST_SECONDS)), log)
    if kept.group is None:
        return _result(kept.so_far, f"It has already ended, with exit code {kept.so_far.exit_code}.")
    status = f"Started, if not yet ready. Its output goes to $TMPDIR/{log}. `kill -- -{kept.group}` ends it."
    return _result(kept.so_far, status).but(failed=False, resident=resident.id)


def _result(finished: Finished, status: str) -> ToolResult:
    masked = _ABOUT_THE_MASK if MASK in finished.output else ""
    text = "\n".join(filter(None, [as_data(finished.output), status, finished.hint, masked]))
    return ToolResult(text=text, failed=finished.exit_code != 0, duration_s=finished.duration_s)


async def _editor_request(tool: Editor, box: Box) -> bytes:
    bounds = None if await level_of(box.settings) else [str(box.root), str(box.scratch)]
    image = {
        "copy": images.COPY,
        "largest": images.LARGEST,
        "signature": "|".join(images.SIGNATURES.values()),
    }
    # A view ends at a whole line, short of the limit at which output loses its middle.
    return json.dumps(
        {**tool.model_dump(), "bounds": bounds, "image": image, "limit": OUTPUT_LIMIT - 1_000}
    ).encode()


def as_data(output: str) -> str:
    enclosed = re.sub(r"<(?=\s*/\s*tool_output)", "&lt;", output.removesuffix("\n"), flags=re.IGNORECASE)
    return f"<tool_output>\n{enclosed}\n</tool_output>"
