import re

from tests.e2e.scripted import BUILT_IN, cases, hand_off, prompt, task
from tests.fakes.messages import FakeMessages, bash, steps, tool
from tests.support import git
from tests.web.serving import Served

PATH = "test_price.py"
TEST = "from price import PRICE\n\nassert PRICE == 1\n"
FILES = {"price.py": "PRICE = 1\n", PATH: TEST}
SUITE = f"python -BS {PATH}"


def price(amount):
    asking = hand_off(summary="Raised it.", test_changes=[{"path": PATH, "why": f"It costs {amount} now."}])
    return f"echo 'PRICE = {amount}' > price.py; sed -i.old 's/== 1/== {amount}/' {PATH}; rm *.old; {asking}"


def test_a_changed_test_waits_for_a_person_through_a_denial_a_crash_and_an_approval(treadle):
    raising = f"if git log --oneline | grep -q 'Put back'; then {price(3)}; else {price(2)}; fi"
    other = f"touch notes; {hand_off(questions=['In which currency?'])}"
    agent = cases("TREADLE_TASK_ID", {"raise": raising, "note": other})
    treadle.project(FILES, agent=agent, checks=[SUITE], tasks=[task("raise"), task("note")], parallel=2)
    halt = treadle.run().halted("needs_review", 10)
    (change,) = halt["test_changes"]
    assert (change["path"], change["why"]) == (PATH, "It costs 2 now.")
    assert not halt["acceptance_passed"] and halt["questions"] == ["In which currency?"]

    again = treadle("resume", treadle.id)
    assert again.code == 10 and "│ +assert PRICE == 2" in again.out and "It costs 2 now." in again.out
    assert treadle("deny", treadle.id).code == 0
    assert "first decision stands" in treadle("approve", treadle.id).err
    assert treadle.resume(env={"TREADLE_FAULT": "commit:done"}).code not in (0, 10)
    second = treadle.resume().halted("needs_review", 10)
    assert "A person denied" in prompt(treadle, 3) and second["dropped"] == []
    assert "+assert PRICE == 3" in second["test_changes"][0]["diff"]

    assert f"Next: treadle resume {treadle.id}" in treadle("approve", treadle.id, PATH).out
    approved = treadle.resume()
    halt = approved.halted("accepted", 0)
    assert approved.of("step") == [], "no check runs again"
    assert (halt["iter"], halt["test_changes"]) == (3, []) and "== 3" in treadle.delivered(PATH)
    assert [event["action"] for event in treadle.events("intervention")] == ["deny", "approve"]


def test_the_built_in_agent_hears_of_a_drop_at_its_step_and_can_ask(treadle):
    treadle.project({**FILES, "conftest.py": ""}, agent=BUILT_IN, checks=[SUITE, "grep 2 price.py"])
    asking = tool(
        "handoff", status="done", summary="Raised.", test_changes=[{"path": PATH, "why": "Dearer."}]
    )
    edit = f"echo 'PRICE = 2' > price.py; echo 'assert 2' > {PATH}; echo '# Mine' > conftest.py"
    with FakeMessages(steps(bash(edit), asking)) as fake:
        halt = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url}).halted("needs_review", 10)
    notice = fake.requests[1].body["messages"][-1]["content"][-1]["text"]
    assert "conftest.py (it is protected)" in notice and "`test_changes`" in notice
    assert (halt["iter"], halt["dropped"], halt["test_changes"][0]["why"]) == (1, ["conftest.py"], "Dearer.")

    site, page = Served(treadle), f"/runs/{treadle.id}"
    shown = site.ask("GET", page, headers=site.bearer).text
    assert "+assert 2" in shown and f'action="../runs/{treadle.id}/approve"' in shown
    form = {"request": re.search(r'name="request" value="(\w+)"', shown)[1]}
    assert site.ask("POST", f"{page}/approve", headers=site.bearer, data=form).status_code == 303
    assert treadle.status()["test_changes"][0]["answer"]["approved"]


def test_no_run_is_accepted_on_a_drop_that_the_agent_has_not_heard_of(treadle):
    first = f"touch done; echo 'PRICE = 1' >> {PATH}; {hand_off(summary='Added tests.')}"
    agent = cases("TREADLE_ITERATION", {1: first, 2: f"echo 'assert PRICE > 0' >> {PATH}"})
    treadle.project(FILES, agent=agent, checks=[SUITE, "test -e done"])
    assert treadle.run("--max-iterations", 1).halted("iteration_cap", 3)["dropped"] == [PATH]
    assert "Added tests" not in git(treadle.repo, "log", "--format=%B", treadle.branch)
    assert git(treadle.repo, "show", f"refs/treadle/{treadle.id}/dropped/1:{PATH}").endswith("PRICE = 1")

    halt = treadle.resume("--max-iterations", 2).halted("accepted", 0)
    assert (halt["iter"], halt["dropped"]) == (2, []) and "a new meaning to `PRICE`" in prompt(treadle, 2)
    assert treadle.delivered(PATH).endswith("assert PRICE > 0")
