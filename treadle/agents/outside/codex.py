"""`kind: codex`."""

import contextlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from treadle.agents.gateway.server import Gateway
from treadle.agents.models.api import Json, object_in
from treadle.agents.models.failures import may_pass
from treadle.agents.models.openai import split_usage
from treadle.agents.outside.handoff_file import usage_limit
from treadle.agents.outside.headless import Headless
from treadle.agents.outside.products import Product
from treadle.agents.outside.program import Invocation
from treadle.agents.session import Session
from treadle.process.spawn import Finished
from treadle.process.untrusted_files import read_untrusted
from treadle.protocol.ending import Ending, How
from treadle.storage.secrets import safe_line

_ALWAYS = {
    "analytics.enabled": False,
    "features.unbounded_connection_retries": False,
    "features.apps": False,
    "features.plugins": False,
    "cli_auth_credentials_store": "file",
    # A login shell would reset PATH, and with it lose the working copy's own tools.
    "allow_login_shell": False,
    # The prompt has the base commit's AGENTS.md. The one in the copy may be an agent's.
    "project_doc_max_bytes": 0,
}
# The gateway forwards none of these.
_UNMETERED = {"web_search": "disabled", "features.image_generation": False, "features.fast_mode": False}

_ENDINGS = {"unauthorized": How.PROVIDER_REFUSED, "context_window_exceeded": How.LIMIT}
_PROVIDER_FAULTS = (
    *("server_overloaded", "internal_server_error", "rate_limit_exceeded", "http_connection_failed"),
    *(
        "response_stream_connection_failed",
        "response_stream_disconnected",
        "response_too_many_failed_attempts",
    ),
)
# It gives these no cause but `other`.
_BROKEN_CONNECTION = ("stream disconnected before completion", "error sending request")
_LARGEST_RECORD = 128 * 1024 * 1024


class Codex(Headless):
    """Its standard output gives usage only at the very end, and errors only as prose. So with `auth: login`
    both are read from the record of the session, which it writes as it goes."""

    product = Product(
        title="Codex",
        program="codex",
        package="@openai/codex",
        home_variable="CODEX_HOME",
        default_home="~/.codex",
        sign_in_name="auth.json",
        how_to_sign_in="Run `codex login -c cli_auth_credentials_store=file`.",
        login_hosts=("chatgpt.com", "auth.openai.com", "api.openai.com"),
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._read_up_to: dict[Path, int] = {}
        self._resets: datetime | None = None
        self._recorded: Ending | None = None
        self._counted = False
        self._total: Json = {}

    def invocation(self, gateway: Gateway | None) -> Invocation:
        config: dict[str, object] = {**_ALWAYS, **({} if self.is_confined else self._own_sandbox())}
        if self.agent.effort:
            config["model_reasoning_effort"] = self.agent.effort
        if gateway:
            provider = {
                "name": "treadle",
                "base_url": gateway.environment["OPENAI_BASE_URL"],
                "env_key": "OPENAI_API_KEY",
                "wire_api": "responses",
                # The gateway counts the retries of both kinds together, and ends them.
                "request_max_retries": self.agent.retries,
                "stream_max_retries": self.agent.retries,
                "stream_idle_timeout_ms": self.silence_ms,
            }
            config |= _UNMETERED | {f"model_providers.treadle.{key}": item for key, item in provider.items()}
            config["model_provider"] = "treadle"
        elif url := self.provider.chosen_url(self.agent):
            config |= {"openai_base_url": url, "features.enable_request_compression": False}
        argv = [
            *(self.product.find(), "exec", "--json", "--model", self.session.model, "--skip-git-repo-check"),
            # Its own sandbox cannot start inside treadle's.
            *(["--dangerously-bypass-approvals-and-sandbox"] if self.is_confined else []),
            *(f"--config={key}={json.dumps(value, ensure_ascii=False)}" for key, value in config.items()),
            *self.agent.args,
        ]
        env = {self.product.home_variable: str(self.settings)}
        return Invocation(argv, env, () if gateway else self.login_hosts)

    def _own_sandbox(self) -> dict[str, object]:
        """As settings, which `args` can overrule. Its network is all or nothing."""
        box = self.session.box
        writable = [
            box.root,
            box.scratch,
            *(box.root / Path(path).expanduser() for path in box.settings.write),
        ]
        return {
            "sandbox_mode": "workspace-write",
            "approval_policy": "never",
            "sandbox_workspace_write.writable_roots": list(map(str, writable)),
            "sandbox_workspace_write.network_access": box.settings.mode == "off"
            or bool(box.settings.network),
        }

    def take(self, event: Json) -> None:
        match event:
            case {"type": "item.started" | "item.completed", "item": dict(item)}:
                self._take_item(item, completed=event["type"] == "item.completed")
            case {"type": "error", "message": str(message)}:
                self.trace.step(message)
            case {"type": "turn.completed"}:
                self._total = event
                self.reported = Ending(how=How.FINISHED)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.reported = Ending(how=How.ERRORED, detail=safe_line(f"Codex: {message}"))
        self.look()

    def look(self) -> None:
        super().look()
        if self.tally and self._catch_up():
            self.tally.hold_caps()

    def ending(self, finished: Finished | None) -> Ending:
        if self.tally:
            self._catch_up()
        if not self._counted:
            # It kept no record, as with `--ephemeral`. Its closing total is better than nothing.
            self._count("total", self._total)
        if self._recorded and self.reported and self.reported.how is How.ERRORED:
            self.reported = self._recorded
        return super().ending(finished)

    def _take_item(self, item: Json, *, completed: bool) -> None:
        match item:
            case {"type": "agent_message", "text": str(text)} if completed:
                self.trace.said(text)
            case {"type": "reasoning", "text": str(text)} if completed:
                self.trace.keep("thinking", text)
            case {"type": "command_execution", "command": str(command)}:
                self.trace.tool_started(str(item.get("id")), "shell", command)
            case {"type": "file_change", "changes": list(changes)}:
                paths = ", ".join(str(change.get("path")) for change in changes if isinstance(change, dict))
                self.trace.tool_started(str(item.get("id")), "apply_patch", paths)
            case {"type": "mcp_tool_call" | "collab_tool_call" | "web_search" as kind}:
                label = item.get("query") or item.get("prompt") or item.get("arguments") or ""
                self.trace.tool_started(str(item.get("id")), str(item.get("tool") or kind), str(label))
        if completed:
            output, failed = str(item.get("aggregated_output") or ""), item.get("status") == "failed"
            self.trace.tool_ended(str(item.get("id")), output, failed=failed)

    def _catch_up(self) -> bool:
        """Whether its record had anything new."""
        entries = list(self._new_entries())
        for entry in entries:
            match entry:
                case {"type": "token_usage_record", "payload": {"response_id": str(call)}}:
                    self._count(call, entry["payload"])
                case {"payload": {"type": "token_count", "rate_limits": dict(limits)}}:
                    self._resets = _reset_of(limits)
                case {"payload": {"type": "task_complete", "error": dict(error)}}:
                    self._recorded = self._ending_of(error)
        return bool(entries)

    def _new_entries(self) -> Iterator[Json]:
        """Each sub-agent has a record of its own."""
        for path in self.settings.glob("sessions/*/*/*/*.jsonl"):
            start = self._read_up_to.get(path, 0)
            with contextlib.suppress(FileNotFoundError):
                if path.lstat().st_size > start:
                    new = (read_untrusted(path, self.settings.parent, _LARGEST_RECORD) or b"")[start:]
                    whole_lines = new[: new.rfind(b"\n") + 1]
                    self._read_up_to[path] = start + len(whole_lines)
                    yield from map(object_in, whole_lines.splitlines())

    def _count(self, call: str, used: Json) -> None:
        match used.get("usage"):
            case {
                "input_tokens": int(whole_input),
                "output_tokens": int(output),
                "cached_input_tokens": int(read),
                "cache_write_input_tokens": int(written),
            } if self.tally:
                usage = split_usage(
                    whole_input=whole_input, output=output, cache_read=read, cache_write=written
                )
                self.tally.count(call, str(used.get("model") or self.session.model), usage)
                self._counted = True

    def _ending_of(self, error: Json) -> Ending:
        message, cause = str(error.get("message")), error.get("codex_error_info")
        # A cause with details is an object of one key.
        name, details = (
            next(iter(cause.items()), ("", None)) if isinstance(cause, dict) else (str(cause), None)
        )
        status = details.get("http_status_code") if isinstance(details, dict) else None
        detail = safe_line(f"Codex: {message}")
        # It answers a 401 by renewing its sign-in, and where that fails it reports only the renewal.
        self.unauthorised = name == "unauthorized" or status == 401 or "/oauth/token" in message
        if name == "usage_limit_exceeded":
            return usage_limit(detail, self._resets)
        if name in _PROVIDER_FAULTS or message.startswith(_BROKEN_CONNECTION):
            return Ending(how=How.PROVIDER_FAILED, detail=detail, transient=may_pass(status))
        return Ending(how=_ENDINGS.get(name, How.ERRORED), detail=detail)


def _reset_of(limits: Json) -> datetime | None:
    """When the last of the plan's full windows opens again."""
    resets = []
    for window in limits.values():
        match window:
            case {"used_percent": int(used) | float(used), "resets_at": int(at)} if (
                used >= 100 and 0 < at < 2**32
            ):
                resets.append(at)
    return datetime.fromtimestamp(max(resets), UTC) if resets else None
