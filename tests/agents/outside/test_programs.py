"""The real Claude Code and Codex, for one iteration, against the fakes."""

import base64
import json
import threading
import time
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.agents.seen import events, passages
from tests.fakes.messages import bash, cut_stream, error_before_content, greedy, http_error, say, steps, tool
from tests.fakes.openai import plan_used_up
from tests.support import DUMMY_KEY, need, need_nono
from treadle.agents.kinds import KINDS
from treadle.agents.outside.products import product_of
from treadle.agents.outside.runner import run_outside
from treadle.agents.session import handoff_of
from treadle.protocol.ending import How
from treadle.storage.meter import spend_of

pytestmark = pytest.mark.offline
PRODUCTS = {name: product for name, kind in KINDS.items() if (product := product_of(kind))}
both = pytest.mark.parametrize("kind", PRODUCTS)
IN_AN_HOUR = int(time.time()) + 3600


def dummy_sign_in(kind):
    """The token that the program will send, and the content of its sign-in file."""
    if kind == "claude-code":
        tokens = {"accessToken": "dummy", "refreshToken": "dummy", "expiresAt": 4102444800_000}
        return "dummy", {"claudeAiOauth": {**tokens, "scopes": ["user:inference"], "subscriptionType": "max"}}
    claims = {"exp": 4102444800, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.dummy"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "dummy"}
    return token, {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}


@pytest.fixture
def start(iteration, provider):
    async def started(kind, script, *, agent=None, login=False, key=DUMMY_KEY, **options):
        product, agent = PRODUCTS[kind], {"kind": kind, **(agent or {})}
        need(product.program)
        if login:
            key, content = dummy_sign_in(kind)
            product.sign_in_file.parent.mkdir()
            product.sign_in_file.write_text(json.dumps(content))
        fake = provider(KINDS[kind].provider, script, key=key)
        if login:
            account = [f"-cchatgpt_base_url={fake.url}"] if kind == "codex" else []
            agent |= {"auth": "login", "args": account + agent.get("args", [])}
        return await iteration(agent, **options), fake

    return started


@pytest.mark.offline(uid=1000)
@both
async def test_it_works_as_an_ordinary_user_and_its_steps_are_on_record(start, kind):
    files = {
        "CLAUDE.md" if kind == "claude-code" else "AGENTS.md": "Indent with three spaces.\n",
        "node_modules/.bin/own-tool": "#!/bin/sh\necho Hit usage limit. $TREADLE_ITERATION\nexit 3\n",
    }
    script = steps(say("Looking.") + bash("own-tool"), bash("env > env.txt"), say("All mended."))
    session, fake = await start(kind, script, files=files, agent={"effort": "low", "cache": "long"})

    assert (await run_outside(session)).how is How.FINISHED

    first = json.dumps(fake.requests[0].body)
    assert "Indent with three spaces." not in first, "an agent may have written the copy's instructions"
    assert "Mend the importer." in first
    assert '"effort": "low"' in first
    assert ('"ttl": "1h"' in first, fake.requests[0].max_tokens) == (kind == "claude-code", 32_000)
    assert DUMMY_KEY not in (session.copy.root / "env.txt").read_text()
    assert [("own-tool" in call.label, call.failed) for call in events(session, "tool_call")] == [
        (True, True),
        (False, False),
    ]
    assert events(session, "step")[0].text == "Looking."
    assert "usage limit. 3" in passages(session, "tool_result")[0]
    assert handoff_of(session.journal).summary == "All mended."
    spend = spend_of(session.journal)
    assert (spend.cost, spend.tokens, spend.cost_status) == (fake.billed_cost, fake.billed_tokens, "exact")


@both
async def test_it_works_under_the_systems_own_sandbox(start, kind, monkeypatch, tmp_path):
    need_nono()
    monkeypatch.setenv("TREADLE_SANDBOX", "native")
    script = steps(bash(f"cat > inside <<END\nmade\nEND\ntouch $TMPDIR/own {tmp_path}/outside"))
    session, fake = await start(kind, script)

    assert (await run_outside(session)).how is How.FINISHED

    assert (session.copy.root / "inside").read_text() == "made\n"
    assert fake.requests[-1].last_result.count("Permission denied") == 1
    assert not (tmp_path / "outside").exists()


async def test_with_no_sandbox_of_ours_codex_keeps_its_own(start, tmp_path):
    # It leaves /tmp open, where the test's folders lie.
    args = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
    script = steps(
        bash(f"""touch inside {tmp_path}/outside; echo '{{"status": "done"}}' >$TREADLE_HANDOFF_FILE""")
    )
    session, _ = await start("codex", script, sandbox="off", agent={"args": args})

    assert (await run_outside(session)).how is How.FINISHED

    assert (session.copy.root / "inside").exists() and not (tmp_path / "outside").exists()
    assert handoff_of(session.journal).status == "done"


async def test_claude_code_can_hand_off_with_its_file_tool(start):
    def script(request):
        path = request.prompt.rpartition("TREADLE_HANDOFF_FILE is ")[2].strip()
        return steps(tool("Write", file_path=path, content='{"status": "done"}'))(request)

    session, _ = await start("claude-code", script)
    await run_outside(session)
    assert handoff_of(session.journal).status == "done"


@both
async def test_passing_faults_are_retried_and_each_try_is_charged(start, kind):
    replies = iter([http_error(529, "overloaded_error"), cut_stream(say("Half"))])
    session, fake = await start(kind, lambda request: next(replies, say("Done.")))

    assert (await run_outside(session)).how is How.FINISHED

    assert [bool(call.error) for call in events(session, "model_call")] == [True, True, False]
    assert spend_of(session.journal).cost > fake.billed_cost


@both
async def test_a_lasting_fault_is_the_providers_failure(start, kind):
    session, fake = await start(kind, lambda request: http_error(500), agent={"retries": 1})
    ending = await run_outside(session)
    assert (ending.how, ending.transient) == (How.PROVIDER_FAILED, True)
    assert len(fake.requests) == 2


@both
async def test_a_bad_key_stops_it_at_the_first_call(start, kind):
    session, _ = await start(kind, steps(), key="another")
    ending = await run_outside(session)
    assert ending.how is How.PROVIDER_REFUSED
    assert "401" in ending.detail
    assert len(events(session, "model_call")) == 1


@both
async def test_with_a_login_usage_comes_from_the_program_and_a_refresh_is_carried_back(start, kind):
    product = PRODUCTS[kind]
    file = f'"${product.home_variable}/{product.sign_in_name}"'
    refresh = f"""sed -i -E 's/(refresh_?token": ")dummy/\\1renewed/I' {file}"""
    session, fake = await start(kind, steps(bash(refresh), bash(f"ls {product.sign_in_file}")), login=True)

    assert (await run_outside(session)).how is How.FINISHED

    spend = spend_of(session.journal)
    assert (spend.cost, spend.tokens, spend.cost_status) == (fake.billed_cost, fake.billed_tokens, "exact")
    assert len(events(session, "model_call")) == 3
    assert "renewed" in product.sign_in_file.read_text()
    assert "No such file" in fake.requests[-1].last_result
    assert not list(session.folder.path.rglob(product.sign_in_name))


async def test_with_a_login_the_calls_of_sub_agents_count_too(start):
    def script(request):
        if "Count the files." in request.prompt:
            return steps(bash("ls"))(request)
        helper = tool("Agent", description="Count", prompt="Count the files.", run_in_background=False)
        return steps(helper)(request)

    session, fake = await start("claude-code", script, login=True)
    assert (await run_outside(session)).how is How.FINISHED
    assert len(fake.requests) >= 4
    assert spend_of(session.journal).cost == fake.billed_cost


@both
async def test_with_a_login_it_is_stopped_by_the_call_that_passes_the_cap(start, kind):
    def script(request):
        return greedy(bash("true" if request.step == 0 else "sleep 600"))

    cap = "0.5" if kind == "claude-code" else "2"
    session, fake = await start(kind, script, login=True, cost=cap)
    ending = await run_outside(session)
    assert (ending.how, ending.short_of) == (How.ALLOWANCE, "cost")
    assert len(fake.requests) == 2
    assert spend_of(session.journal).cost == fake.billed_cost > Decimal(cap)


async def test_with_a_login_and_no_record_of_the_session_codex_is_charged_its_total(start):
    session, fake = await start("codex", steps(bash("true")), login=True, agent={"args": ["--ephemeral"]})
    await run_outside(session)
    assert spend_of(session.journal).cost == fake.billed_cost > 0


async def test_codex_reports_when_its_plan_opens_again(start):
    session, _ = await start("codex", steps(bash("true"), plan_used_up(IN_AN_HOUR)), login=True)
    ending = await run_outside(session)
    assert (ending.how, ending.until.timestamp()) == (How.USAGE_LIMIT, IN_AN_HOUR)


class PlanUsedUp(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(429)
        for name, value in {
            "status": "rejected",
            "reset": IN_AN_HOUR,
            "representative-claim": "five_hour",
        }.items():
            self.send_header(f"anthropic-ratelimit-unified-{name}", str(value))
        self.end_headers()
        self.wfile.write(b'{"type": "error", "error": {"type": "rate_limit_error", "message": "Used up."}}')


async def test_claude_code_reports_when_its_plan_opens_again(start, monkeypatch):
    session, _ = await start("claude-code", steps(), login=True)
    with HTTPServer(("127.0.0.1", 0), PlanUsedUp) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        ending = await run_outside(session)
        server.shutdown()
    assert (ending.how, ending.until.timestamp()) == (How.USAGE_LIMIT, IN_AN_HOUR)


async def test_with_a_login_a_full_context_is_a_limit_and_no_error(start):
    too_long = http_error(
        400, "invalid_request_error", message="prompt is too long: 1000001 tokens > 1000000"
    )
    session, _ = await start("claude-code", lambda request: too_long, login=True)
    assert (await run_outside(session)).how is How.LIMIT


async def test_a_sign_in_token_that_is_refused_halts_with_the_cause(start, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-expired")
    session, _ = await start("claude-code", steps(), agent={"auth": "login", "retries": 0})
    assert (await run_outside(session)).how is How.PROVIDER_REFUSED


@both
async def test_an_unknown_argument_is_an_error_that_names_it(start, kind):
    session, _ = await start(kind, steps(), agent={"args": ["--no-such-flag"]})
    ending = await run_outside(session)
    assert ending.how is How.ERRORED
    assert "--no-such-flag" in ending.detail


@pytest.mark.parametrize(
    ("kind", "reply", "outage"),
    [
        ("claude-code", http_error(529, "overloaded_error"), True),
        ("claude-code", cut_stream(say("Half")), True),
        ("claude-code", http_error(400, "invalid_request_error"), False),
        ("codex", http_error(429), True),
        ("codex", error_before_content(), True),
        ("codex", http_error(400, "invalid_request_error"), False),
    ],
)
async def test_with_a_login_an_outage_is_told_from_a_bad_request(start, kind, reply, outage):
    session, _ = await start(kind, lambda request: reply, login=True, agent={"retries": 0})
    ending = await run_outside(session)
    assert ending.how is not How.FINISHED
    assert (ending.how is How.PROVIDER_FAILED and ending.transient) == outage


@pytest.mark.parametrize(
    ("kind", "accepted", "how"),
    [
        ("claude-code", True, How.FINISHED),
        ("codex", True, How.FINISHED),
        ("claude-code", False, How.PROVIDER_REFUSED),
    ],
)
async def test_a_401_is_tried_once_more_if_the_user_has_signed_in_anew(start, kind, accepted, how):
    file, tokens = PRODUCTS[kind].sign_in_file, []

    def script(request):
        token = request.headers["authorization"].removeprefix("Bearer ")
        if token not in tokens:
            tokens.append(token)
            file.write_text(file.read_text().replace(token, f"{token}2"))
        return say("Done.") if accepted and token != tokens[0] else http_error(401, "authentication_error")

    session, fake = await start(kind, script, login=True, agent={"retries": 0})
    fake._key = None
    assert (await run_outside(session)).how is how
    assert len(tokens) == 2


async def test_with_a_login_the_region_is_paid_for(start):
    session, fake = await start("claude-code", steps(bash("true")), login=True)
    fake.region = "us"
    await run_outside(session)
    assert spend_of(session.journal).cost == fake.billed_cost
