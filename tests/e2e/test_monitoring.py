"""Alerts, telemetry, the report and pull requests, through real runs."""

import json
import os
import re
from collections import Counter

from tests.e2e.harness import count_reaches
from tests.fakes.collector import attributes, collecting
from tests.fakes.gh import GH, URL
from tests.fakes.messages import FakeMessages, bash, say
from tests.fakes.webhook import Webhook
from tests.support import git, wait_for, write_files
from tests.web.serving import Served


def counting(request):
    return bash("echo one >> count.txt") if request.step == 0 else say("Counted.")


def test_the_link_in_an_alert_stops_the_run_and_the_halt_is_alerted_too(treadle):
    site = Served(treadle)
    with Webhook() as hook, FakeMessages(counting) as fake:
        treadle.project(
            agent={"kind": "anthropic"},
            policy={"confirm": ["echo *"]},
            escalation={"human_contact": "ops@example.com"},
        )
        settings = {"TREADLE_NOTIFY": hook.apprise_url, "TREADLE_DASHBOARD_URL": site.url}
        run = treadle.start_run(env=settings | {"ANTHROPIC_BASE_URL": fake.url})
        (waiting,) = wait_for(lambda: hook.alerts)
        link = re.search(r"Stop this run: (\S+)", waiting["message"])[1].removeprefix(site.url)

        assert "The kill was sent" in site.ask("POST", link).text
        run.finish().halted("killed", 6)
        assert "has halted" in site.ask("GET", link).text
        wait_for(lambda: not treadle.processes("courier"))
    assert [alert["title"].partition(": ")[2] for alert in hook.alerts] == ["Needs approval", "Killed"]
    for alert in hook.alerts:
        assert re.search(r"Why: .*Cost: \$0\.0*[1-9].*Contact: ops@example.com", alert["message"], re.S)


def test_one_trace_survives_a_crash(treadle):
    with collecting() as collector, FakeMessages(counting) as fake:
        treadle.env |= collector.environment | {"ANTHROPIC_BASE_URL": fake.url}
        treadle.project(agent={"kind": "anthropic"})
        assert treadle.run(env={"TREADLE_FAULT": "tool:recorded@2"}).code == -9
        treadle.resume().halted("accepted", 0)
    spans = {span.span_id: span for span in collector.spans}
    kinds = Counter(span.name.split()[0] for span in spans.values())
    checks = len(treadle.events("acceptance_check"))
    assert kinds == {"invoke_workflow": 1, "invoke_agent": 2, "chat": 6, "execute_tool": 2, "check": checks}
    assert len({span.trace_id for span in spans.values()}) == 1
    for span in spans.values():
        assert span.parent_span_id in spans or span.name == "invoke_workflow treadle"
    calls = [attributes(span) for span in spans.values() if span.name.startswith("chat")]
    tokens = sum(call["gen_ai.usage.input_tokens"] + call["gen_ai.usage.output_tokens"] for call in calls)
    assert tokens == fake.billed_tokens + fake.billed_cache_reads
    assert collector.total("treadle.halts") == 1


def test_a_run_is_delivered_as_a_pull_request_and_its_report_is_written(treadle, tmp_path):
    agent = """echo one >> count.txt; echo changed > keep.txt
        echo '{"status": "continue", "summary": "Added <one> line."}' > "$TREADLE_HANDOFF_FILE" """
    files = {"count.txt": "", "keep.txt": "kept"}
    checks = [{"name": "two lines", "run": count_reaches(2)}]
    treadle.project(files, agent=agent, checks=checks, protected=["keep.txt"], deliver="pull-request")
    write_files(tmp_path, {"bin/gh": GH})
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(treadle.repo, "remote", "add", "origin", str(tmp_path / "remote.git"))
    halt = treadle.run(env={"PATH": f"{tmp_path / 'bin'}{os.pathsep}{treadle.env['PATH']}"}).halted(
        "accepted", 0
    )

    assert halt["pull_request"] == URL
    body = json.loads((tmp_path / "bin/pull.json").read_text())["body"]
    assert treadle("report", treadle.id, "-o", tmp_path / "new/report.MD").code == 0
    for markdown in [body, (tmp_path / "new/report.MD").read_text()]:
        assert markdown.startswith("# Accepted: Count up.")
        assert "| two lines | passes | failed | confirmed in a fresh copy |" in markdown
        assert "- keep.txt" in markdown
        assert f"{treadle.branch} fast-forwards main" in markdown

    path = treadle.repo / f"treadle-{treadle.id}.html"
    assert treadle("report", treadle.id).out.strip() == str(path)
    for part in ["<h1>Accepted</h1>", "Added &lt;one&gt; line.", "keep.txt", "count.txt", "<svg", URL]:
        assert part in path.read_text()
