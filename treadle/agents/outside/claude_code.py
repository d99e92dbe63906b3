"""`kind: claude-code`."""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from treadle.agents.gateway.server import Gateway
from treadle.agents.models.api import Json, terms_of
from treadle.agents.models.failures import may_pass
from treadle.agents.models.messages import usage_of
from treadle.agents.output_limit import output_limit
from treadle.agents.outside.handoff_file import usage_limit
from treadle.agents.outside.headless import Headless
from treadle.agents.outside.login import Tally
from treadle.agents.outside.products import Product
from treadle.agents.outside.program import Invocation
from treadle.agents.session import Session
from treadle.core.prices import Terms, model_of
from treadle.prd.schema import Agent
from treadle.protocol.ending import Ending, How
from treadle.protocol.spend import Usage
from treadle.storage.secrets import safe_line

# As root it refuses to skip permissions, so its tools are allowed by name.
_ALLOWED = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,Agent,Skill,Monitor,WebFetch"
# These would move its work out of the working copy, or wait for a later that never comes.
_DISALLOWED = "EnterWorktree,ExitWorktree,ScheduleWakeup,CronCreate"
_LABELS = ("command", "file_path", "notebook_path", "pattern", "url", "description")


class ClaudeCode(Headless):
    product = Product(
        title="Claude Code",
        program="claude",
        package="@anthropic-ai/claude-code",
        home_variable="CLAUDE_CONFIG_DIR",
        default_home="~/.claude",
        sign_in_name=".credentials.json",
        how_to_sign_in="Run `claude auth login`, or `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN.",
        login_hosts=("api.anthropic.com", "platform.claude.com", "claude.ai"),
        token_variable="CLAUDE_CODE_OAUTH_TOKEN",
        sign_in_entry="claudeAiOauth",
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._calls = _Calls(self.tally) if self.tally else None
        self._limited = False
        self._resets: datetime | None = None

    def invocation(self, gateway: Gateway | None) -> Invocation:
        argv = [
            *(self.product.find(), "--print", "--output-format", "stream-json", "--verbose"),
            *("--model", self.session.model, "--no-session-persistence", "--permission-mode", "dontAsk"),
            f"--allowedTools={_ALLOWED}" + ("" if gateway else ",WebSearch"),
            f"--disallowedTools={_DISALLOWED}" + (",WebSearch" if gateway else ""),
            # Only the partial messages give each call's output count as it ends.
            *(() if gateway else ("--include-partial-messages",)),
            *self.agent.args,
        ]
        env = {
            self.product.home_variable: str(self.settings),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            # The prompt has the base commit's. Those in the copy may be an agent's.
            "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
            "CLAUDE_CODE_MAX_RETRIES": str(self.agent.retries),
            **dict.fromkeys(("API_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"), str(self.silence_ms)),
            **({"CLAUDE_CODE_EFFORT_LEVEL": self.agent.effort} if self.agent.effort else {}),
            **({"ENABLE_PROMPT_CACHING_1H": "1"} if self.session.wants_long_cache else {}),
            **{
                f"ANTHROPIC_DEFAULT_{f.upper()}_MODEL": self._side_model(f)
                for f in ("haiku", "sonnet", "opus")
            },
        }
        if self.agent.provider:
            # It takes the gateway for Anthropic's own API, and a cloud refuses betas that it lacks.
            env["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
        if gateway:
            return Invocation(argv, env)
        # With no gateway to lower its limit, this bounds the call by which a cap can be overshot.
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(output_limit(self.session.folder, self.session.model))
        if url := self.provider.chosen_url(self.agent):
            env[self.provider.url_variable] = url
        return Invocation(argv, env | self.product.token, self.login_hosts)

    def take(self, event: Json) -> None:
        if self._calls:
            self._calls.take(event)
        match event:
            case {"is_api_error_message": True}:
                pass
            case {"type": "assistant" | "user", "message": {"content": list(blocks), "role": role}}:
                for block in blocks:
                    self._take_block(role, block)
            case {"type": "system", "subtype": "api_retry"}:
                self.trace.step(f"Retrying a model call: {event.get('error')}")
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._limited = limit.get("status") == "rejected"
                resets = limit.get("resetsAt")
                self._resets = datetime.fromtimestamp(resets, UTC) if isinstance(resets, int) else None
            case {"type": "result"}:
                self.reported = self._ending_of(event)

    def _side_model(self, family: str) -> str:
        """Sub-agents and side calls ask for a family. They must get a model that is priced, and served."""
        if self.agent.base_url or self.agent.provider or family in self.session.model:
            return self.session.model
        return model_of(Agent(model=family)) or self.session.model

    def _take_block(self, role: object, block: object) -> None:
        match block:
            case {"type": "text", "text": str(text)} if role == "assistant":
                self.trace.said(text)
            case {"type": "thinking", "thinking": str(text)} if text:
                self.trace.keep("thinking", text)
            case {"type": "tool_use", "id": str(call), "name": str(tool), "input": dict(given)}:
                label = next((str(given[name]) for name in _LABELS if name in given), None)
                self.trace.tool_started(call, tool, label or json.dumps(given, ensure_ascii=False))
            case {"type": "tool_result", "tool_use_id": str(call), **result}:
                self.trace.tool_ended(
                    call, _text_of(result.get("content")), failed=bool(result.get("is_error"))
                )

    def _ending_of(self, result: Json) -> Ending:
        """Its `subtype` is "success" even after an API error."""
        if result.get("subtype") in ("error_max_turns", "error_max_budget_usd"):
            return Ending(how=How.LIMIT, detail=f"Claude Code stopped at its own limit: {result['subtype']}.")
        if not result.get("is_error"):
            return Ending(how=How.FINISHED)
        detail = safe_line(
            f"Claude Code: {result.get('result') or result.get('errors') or result.get('subtype')}"
        )
        status = result.get("api_error_status")
        if result.get("api_error") == "usage_limit_reached" or (self._limited and status == 429):
            return usage_limit(detail, self._resets)
        if status in (401, 402, 403, 404):
            self.unauthorised = status == 401
            return Ending(how=How.PROVIDER_REFUSED, detail=detail)
        if result.get("terminal_reason") == "prompt_too_long":
            return Ending(how=How.LIMIT, detail=detail)
        if result.get("terminal_reason") == "api_error":
            return Ending(how=How.PROVIDER_FAILED, detail=detail, transient=may_pass(status))
        return Ending(how=How.ERRORED, detail=detail)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return str(content or "")


@dataclass
class _Counted:
    model: str
    usage: Usage
    terms: Terms = field(default_factory=Terms)
    started: float = field(default_factory=time.monotonic)


class _Calls:
    """Counts calls from the program's stream, which shows a sub-agent's only in part, and side calls not at
    all. Its closing totals make up the difference."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._calls: dict[str, _Counted] = {}
        self._streaming: dict[object, str] = {}

    def take(self, event: Json) -> None:
        speaker = event.get("parent_tool_use_id")
        match event:
            case {"event": {"type": "message_start", "message": {"id": str(call)}}}:
                self._streaming[speaker] = call
                self._begin(call, event["event"]["message"], ended=False)
            case {"event": {"type": "message_delta", "usage": dict(counts)}} if speaker in self._streaming:
                self._end(self._streaming.pop(speaker), counts)
            case {"type": "assistant", "message": {"id": str(call)}} if call not in self._calls:
                if not event.get("is_api_error_message"):
                    self._begin(call, event["message"], ended=True)
                    self._tally.hold_caps()
            case {"type": "result", "modelUsage": dict(totals)}:
                for model, total in totals.items():
                    self._make_up(model, total)

    def _begin(self, call: str, message: Json, *, ended: bool) -> None:
        counts = message.get("usage") or {}
        known = self._calls[call] = _Counted(str(message.get("model")), usage_of(counts), terms_of(counts))
        self._tally.count(call, known.model, known.usage, known.terms, ended=ended)

    def _end(self, call: str, counts: Json) -> None:
        known = self._calls[call]
        known.usage = usage_of(counts, known.usage)
        self._tally.count(
            call, known.model, known.usage, known.terms, duration_s=time.monotonic() - known.started
        )
        self._tally.hold_caps()

    def _make_up(self, model: str, total: Json) -> None:
        rest = Counter(
            input=total.get("inputTokens", 0),
            output=total.get("outputTokens", 0),
            cache_write=total.get("cacheCreationInputTokens", 0),
            cache_write_1h=total.get("cacheCreationEphemeral1hInputTokens", 0),
            cache_read=total.get("cacheReadInputTokens", 0),
        )
        # Totals are kept under the name that was asked for: it may end in "[1m]", or lack a date.
        model = model.partition("[")[0]
        terms = None
        for known in self._calls.values():
            if re.fullmatch(rf"{re.escape(model)}(-\d{{8}})?", known.model):
                rest, terms = rest - Counter(known.usage.model_dump()), known.terms
        if +rest:
            call = f"rest/{len(self._calls)}"
            self._calls[call] = _Counted(model, Usage(**rest))
            self._tally.count(call, model, Usage(**rest), terms)
