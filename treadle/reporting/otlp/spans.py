"""A run's events as the spans of one trace.

Every id follows from the event log, so any process that reads the log builds the same spans.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from treadle.core.assignment import Assignment
from treadle.prompts.roles import ROLES
from treadle.protocol import events as e
from treadle.protocol.ending import FAILURES, How
from treadle.protocol.halts import Reason
from treadle.protocol.text import one_line
from treadle.reporting.otlp.conventions import call_attributes
from treadle.storage.folder import RunFolder
from treadle.storage.journal import Journal
from treadle.storage.secrets import redact

Attributes = Mapping[str, Any]
_Timed = e.ModelCall | e.ToolCall | e.AcceptanceCheck

_SCOPE = InstrumentationScope("treadle")


def _content_wanted() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.strip().lower() in {"true", "span_only", "span_and_event"}


class Trace:
    """Feed it each event of a run, from the first."""

    def __init__(self, folder: RunFolder, first: e.Event, resource: Resource) -> None:
        self._folder, self._resource = folder, resource
        self._seed = f"{folder.run_id} {first.time.isoformat()}"
        self.trace_id = self._id("trace", 16)
        self._root = self._context("run")
        # A span ends once, so what follows a halt goes under a new span: a child of the first.
        self._run = self._root
        self._run_start: datetime | None = None
        self._open: dict[int, e.IterStarted] = {}
        self._closed: e.IterStarted | None = None

    def spans(self, event: e.Event, position: int) -> Iterator[ReadableSpan]:
        """The spans that end with `event`, which is at `position` in the log."""
        self._run_start = self._run_start or event.time
        match event:
            case e.IterStarted() if not ROLES[event.role].judges_the_work:
                self._open.setdefault(event.iter, event)
            case e.IterCompleted() if event.iter in self._open:
                self._closed = self._open.pop(event.iter)
                yield self._iteration(self._closed, event.time, event)
            case e.ModelCall():
                yield self._model_call(event, position)
            case e.ToolCall():
                yield self._tool_call(event, position)
            case e.AcceptanceCheck():
                yield self._check(event, position)
            case e.LoopHalt():
                yield from (self._iteration(started, event.time, None) for started in self._open.values())
                yield self._halt(event, self._run_start)
                self._run, self._run_start = self._context(f"resumed {position}"), None
                self._open, self._closed = {}, None

    def _halt(self, halt: e.LoopHalt, start: datetime) -> ReadableSpan:
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": "treadle",
            "treadle.halt.reason": str(halt.reason),
            "treadle.iterations": halt.iter,
            "treadle.tokens": halt.tokens_used,
            "treadle.cost_usd": halt.cost_usd,
            "treadle.measure": halt.progress_metric,
            "treadle.branch": halt.branch,
            "treadle.labels": halt.labels or None,
        }
        parent = None if self._run is self._root else self._root
        error = None if halt.reason == Reason.ACCEPTED else str(halt.reason)
        return self._span("invoke_workflow treadle", self._run, parent, start, halt.time, attributes, error)

    def _iteration(self, started: e.IterStarted, end: datetime, done: e.IterCompleted | None) -> ReadableSpan:
        # The rest of the description may be a whole command line.
        kind = started.agent.partition(" ")[0]
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": kind,
            "gen_ai.conversation.id": f"{self._folder.run_id}/{started.iter}",
            "treadle.iteration": started.iter,
            "treadle.lane": started.lane,
            "treadle.task.id": started.task_id,
        }
        if done:
            attributes |= {
                "treadle.iteration.ending": str(done.ending),
                "treadle.iteration.result": done.result,
                "treadle.tokens": done.tokens,
                "treadle.cost_usd": done.cost_usd,
                "treadle.measure": done.progress_metric,
                "treadle.commit": done.commit,
            }
        if _content_wanted():
            attributes |= self._content(started.iter, done)
        error = str(done.ending) if done and done.ending in FAILURES else None
        name, context = f"invoke_agent {kind}", self._iteration_context(started)
        return self._span(name, context, self._run, started.time, end, attributes, error)

    def _content(self, iteration: int, done: e.IterCompleted | None) -> dict[str, str]:
        content: dict[str, object] = {}
        if assignment := Journal(self._folder.iteration(iteration)).get("assignment", Assignment):
            content["gen_ai.system_instructions"] = _parts(assignment.prompt.system)
            content["gen_ai.input.messages"] = [{"role": "user", "parts": _parts(assignment.prompt.user)}]
        if done:
            reason = "stop" if done.ending == How.FINISHED else str(done.ending)
            answer = {"role": "assistant", "parts": _parts(done.handoff.summary), "finish_reason": reason}
            content["gen_ai.output.messages"] = [answer]
        return {name: json.dumps(value) for name, value in content.items()}

    def _model_call(self, call: e.ModelCall, position: int) -> ReadableSpan:
        attributes = call_attributes(call) | {
            # Unlike Anthropic's field and treadle's cap, the conventions count cached tokens as input.
            "gen_ai.usage.input_tokens": call.usage.whole_input,
            "gen_ai.usage.output_tokens": call.usage.output,
            "gen_ai.usage.cache_creation.input_tokens": call.usage.cache_write,
            "gen_ai.usage.cache_read.input_tokens": call.usage.cache_read,
            "gen_ai.response.finish_reasons": (call.stop_reason,) if call.stop_reason else None,
            "treadle.role": call.role,
            "treadle.cost_usd": call.cost_usd,
        }
        error = one_line(call.error) if call.error else None
        return self._step(f"chat {call.model}", call, position, attributes, error)

    def _tool_call(self, call: e.ToolCall, position: int) -> ReadableSpan:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.type": "function",
            "treadle.role": call.role,
            "treadle.tool.gate": call.gate,
            "treadle.tool.label": call.label if _content_wanted() else None,
        }
        error = call.gate if call.gate in ("denied", "invalid") else "tool_error" if call.failed else None
        return self._step(f"execute_tool {call.tool}", call, position, attributes, error)

    def _check(self, check: e.AcceptanceCheck, position: int) -> ReadableSpan:
        attributes = {
            "treadle.check.name": check.name,
            "treadle.check.phase": check.phase,
            "treadle.check.passed": check.passed,
            "treadle.task.id": check.task_id,
            "treadle.commit": check.commit,
            "process.exit.code": check.exit_code,
        }
        return self._step(f"check {one_line(check.name, 80)}", check, position, attributes, None)

    def _step(
        self, name: str, event: _Timed, position: int, attributes: Attributes, error: str | None
    ) -> ReadableSpan:
        kind = SpanKind.CLIENT if isinstance(event, e.ModelCall) else SpanKind.INTERNAL
        started = self._open.get(event.iter, self._closed)
        parent = self._iteration_context(started) if started and started.iter == event.iter else self._run
        start = event.time - timedelta(seconds=event.duration_s)
        context = self._context(f"step {position}")
        attributes = {**attributes, "treadle.iteration": event.iter}
        return self._span(name, context, parent, start, event.time, attributes, error, kind)

    def _span(
        self,
        name: str,
        context: SpanContext,
        parent: SpanContext | None,
        start: datetime,
        end: datetime,
        attributes: Attributes,
        error: str | None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> ReadableSpan:
        everything = {"treadle.run.id": self._folder.run_id, "error.type": error, **attributes}
        return ReadableSpan(
            name,
            context,
            parent,
            self._resource,
            {key: value for key, value in everything.items() if value is not None},
            kind=kind,
            status=Status(StatusCode.ERROR, error) if error else Status(),
            start_time=round(start.timestamp() * 1e6) * 1000,
            end_time=round(end.timestamp() * 1e6) * 1000,
            instrumentation_scope=_SCOPE,
        )

    def _iteration_context(self, started: e.IterStarted) -> SpanContext:
        return self._context(f"iteration {started.iter} {started.time.isoformat()}")

    def _context(self, name: str) -> SpanContext:
        return SpanContext(self.trace_id, self._id(name, 8), False, TraceFlags(TraceFlags.SAMPLED))

    def _id(self, name: str, size: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self._seed} {name}".encode()).digest()[:size])


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": redact(text)}]
