import os
from decimal import Decimal

import pytest

from tests.prd.writing import load, load_text, refusal
from treadle.errors import TreadleError
from treadle.prd.loader import load_prd
from treadle.prd.schema import Agent, LoadedPrd, Review

CLEAN = "---\ngoal: Café.\nacceptance_criteria:\n  - pytest -q\nbudget:\n  max_iterations: 7\n---\nContext.\n"


def test_a_goal_and_a_criterion_get_the_contracts_defaults(tmp_path):
    prd = load(tmp_path, "").prd
    assert prd.budget.model_dump() == {
        "max_iterations": 50,
        "max_tokens_total": 8_000_000,
        "max_cost_usd": 200,
        "max_wall_clock_hours": 12,
        "max_tokens_per_iteration": 200_000,
        "max_minutes_per_iteration": 30,
        "pool": None,
    }
    assert (prd.stagnation.iterations, prd.drift.tolerance, prd.drift.patience) == (3, 0.1, 2)
    assert (prd.agent.kind, prd.sandbox.mode, prd.sandbox.network) == ("anthropic", "auto", False)
    assert (prd.on_regression, prd.parallel, prd.review, prd.tasks) == ("keep", 1, None, ())


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("\n", "\n\n"),
        "\n \n" + CLEAN,
        CLEAN.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
        "# A title\n\n" + CLEAN,
        "A title\n---\n\n" + CLEAN,
        CLEAN + "\n---\ngoal: another\n---\n",
        CLEAN.replace("goal", "Goal").replace("acceptance_criteria", "Acceptance Criteria"),
        CLEAN.replace("budget", "BUDGET").replace("max_iterations", "max-iterations"),
        CLEAN.replace("acceptance_criteria", "acceptanceCriteria"),
        CLEAN.replace("\n  - pytest", " pytest"),
        CLEAN.replace("  - pytest", "  run: pytest"),
        CLEAN.replace("budget:", "tasks:\nprogress:\nreview:\nagent:\nsetup:\nprotected:\nbudget:"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, saved):
    loaded = load_text(tmp_path, saved)
    assert loaded.prd == load_text(tmp_path, CLEAN).prd
    assert "Context." in loaded.body


def test_a_yaml_file_needs_no_fences(tmp_path):
    (tmp_path / "prd.yaml").write_text("goal: Work.\nacceptance_criteria: [make]\n")
    assert load_prd(tmp_path / "prd.yaml").prd.goal == "Work."


@pytest.mark.parametrize(
    "command",
    [
        "true",
        "false",
        "! grep -q TODO notes",
        "[ -f done ]",
        "[[ $x = 1 ]]",
        "{ make; make test; }",
        'grep -q "status: ok" out.txt',
        "echo done: yes",
    ],
)
@pytest.mark.parametrize("form", ["  - {}", "  - run: {}"])
def test_a_command_that_yaml_would_read_as_something_else_stays_a_command(tmp_path, command, form):
    text = f"---\ngoal: Café ☕ 🙂.\nacceptance_criteria:\n{form.format(command)}\n---\n"
    if ": " in command and "run" in form:
        assert f"run: '{command}'" in refusal(load_text, tmp_path, text)
    else:
        assert load_text(tmp_path, text).prd.acceptance_criteria[0].run == command


def test_yamls_other_traps_do_not_reach_the_user(tmp_path):
    keys = """
        sandbox: {mode: off, network: no, env: NO}
        out_of_scope:
          - Reopening issue #12
          - Schema: leave it
        protected:
          - !tests/old.py
        agent: {model: 4.10}
        budget: {max_tokens_total: 9,000,000, max_cost_usd: $1,200.50}
        tasks: [{id: 1.10, title: 2025-01-01}, {id: 010, title: yes, depends_on: 1.10}]
    """
    prd = load(tmp_path, keys).prd
    assert (prd.sandbox.mode, prd.sandbox.network, prd.sandbox.env) == ("off", False, ("NO",))
    assert prd.out_of_scope == ("Reopening issue #12", "Schema: leave it")
    assert (prd.budget.max_tokens_total, prd.budget.max_cost_usd) == (9_000_000, Decimal("1200.5"))
    assert (prd.protected, prd.agent.model) == (("!tests/old.py",), "4.10")
    assert [(t.id, t.title, t.depends_on) for t in prd.tasks] == [
        ("1.10", "2025-01-01", ()),
        ("010", "yes", ("1.10",)),
    ]


@pytest.mark.parametrize(
    ("keys", "line", "said"),
    [
        ("budget:\n  max_cost: 5", 5, "unknown key `budget.max_cost`. Did you mean `max_cost_usd`?"),
        ("budjet: {}", 4, "Did you mean `budget`?"),
        ("max_iterations: 5", 4, "`max_iterations`, under `budget`?"),
        ("budget:\n  parallel: 2", 5, "`parallel`, at the top level?"),
        ("drift: {zzz: 1}", 4, "The keys here are: tolerance, patience."),
        ("review:\n  max_rounds: 1\n  modle: x", 6, "Did you mean `model`?"),
        ("review:\n  max_rounds: 1\n  kind: gemini", 6, "'command' or 'acp', not 'gemini'"),
        ("tasks:\n  - One\n  - titel: Two", 6, "`tasks[2].titel`. Did you mean `title`?"),
        ("budget:\n  max_iterations: -3", 5, "`budget.max_iterations`: must be positive"),
        ("budget:\n  max_cost_usd: -$3", 5, "`budget.max_cost_usd`: must not be negative"),
        ("progress: {run: x, noise: aut}", 4, "`progress.noise`: 'aut' is not auto, or a number"),
        ("progress: {run: x, noise: 150%}", 4, "`progress.noise`: must be auto, or a fraction"),
        ("budget:\n  max_cost_usd: lots", 5, "'lots' is not a number"),
        ("budget:\n  max_cost_usd:", 5, "an empty value is not a number"),
        ("budget:\n  max_iterations: null", 5, "must be a number, not null"),
        ("budget: 50", 4, "must be keys with values"),
        ("progress: {direction: up}", 4, "`progress.run` is missing"),
        ("parallel: 2\nParallel: 3", 5, "duplicate key 'Parallel': it is also on line 4"),
        ("budget:\n\tmax_iterations: 3", 5, "not tabs"),
        ("protected:\n  - **/*.snap", 5, "- '**/*.snap'"),
        ('setup: [ "$x" = 1 ]', 4, """setup: '[ "$x" = 1 ]'"""),
        ("protected:\n  - *snap", 5, "- '*snap'"),
        ('setup: "make\nparallel: 2', 4, "not valid YAML"),
        ("setup: make\x07", 4, "control character"),
        ("agent: {kind: command}", 4, "needs a `command`"),
        ("agent:\n  kind: codex\n  command: x", 6, "only `kind: command`"),
        ("agent:\n  auth: login", 5, "`kind: claude-code`"),
        ("agent: {base_url: localhost}", 4, "http://"),
        ("agent: ./agent.sh", 4, "`agent: {command: ./agent.sh}`"),
        ("agent: ./My_Agent.sh -v", 4, "`agent: {command: ./My_Agent.sh -v}`"),
        ("agent: {key_env: $MY_KEY}", 4, "name alone"),
        ("agent: {kind: codex, auth: login, key_env: MY_KEY}", 4, "uses no key"),
        ("agent: {key_env: MY_KEY}\nsandbox: {env: [MY_KEY]}", 4, "out of `sandbox.env`"),
        ("sandbox:\n  network:\n    - a.example\n    - https://b.example", 7, "is not a host"),
        ("sandbox: {network: {a: b}}", 4, "`sandbox.network`"),
        ("sandbox: {env: [TOKEN=1]}", 4, "name alone"),
        ('tasks: "a\\0b"', 4, "there is no file"),
        ("tasks: " + "a" * 5000, 4, "there is no file"),
        ("tasks: absent.md", 4, "there is no file"),
        ("setup: " + "[" * 50 + "]" * 50, 4, "nested more than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, keys, line, said):
    message = refusal(load, tmp_path, keys)
    assert message.startswith(f"{tmp_path / 'prd.md'}:{line}: ")
    assert said in message


def test_all_mistakes_are_shown_at_once_and_a_misspelt_key_is_not_also_missing(tmp_path):
    lines = refusal(load, tmp_path, "gaol: x\nacceptance_criteria: make\nparallel: no", base="").splitlines()
    assert [line.split(":")[1] for line in lines] == ["2", "4"]
    assert "Did you mean `goal`?" in lines[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no YAML front matter"),
        ("# Plan\n\nProse.\n\n---\n\nMore.\n", "no YAML front matter"),
        ("---\ngoal: x\nacceptance_criteria: make\n", "never ends"),
        ("---\n- a list\n---\n", "must be keys with values"),
        ("---\ngoal: x\n---\n", "`acceptance_criteria` is missing"),
        ("---\ngoal: x\nacceptance_criteria: []\n---\n", "`acceptance_criteria` is empty"),
        ("---\ngoal: ' '\nacceptance_criteria: make\n---\n", "`goal`: must not be empty"),
        (CLEAN.encode("utf-16"), "not in UTF-8"),
        (CLEAN.encode("cp1252"), ":2: the file is not in UTF-8"),
        (CLEAN + "x" * 2**20, "the limit is 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_is_no_prd_is_refused_with_the_cause(tmp_path, text, said):
    assert said in refusal(load_text, tmp_path, text)


def test_what_is_not_a_regular_file_is_refused_without_reading_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a file" in refusal(load_prd, tmp_path / "pipe")
    assert "treadle init" in refusal(load_prd, tmp_path / "absent.md")


def test_an_alias_bomb_is_refused_and_ordinary_anchors_work(tmp_path):
    bomb = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))]
    assert "alias bomb" in refusal(load, tmp_path, "\n".join(bomb))
    prd = load(tmp_path, "agent: &a {kind: codex, model: small}\nreview: {<<: *a, model: big}").prd
    assert prd.review.agent == Agent(kind="codex", model="big")


@pytest.mark.parametrize(
    ("written", "agent"),
    [
        ("Claude Code", Agent(kind="claude-code")),
        ("{command: ./mine.sh}", Agent(kind="command", command="./mine.sh")),
        ("{kind: codex, args: -c 'a b'}", Agent(kind="codex", args=("-c", "a b"))),
    ],
)
def test_an_agent_has_short_forms(tmp_path, written, agent):
    assert load(tmp_path, f"agent: {written}").prd.agent == agent


@pytest.mark.parametrize(
    ("written", "review"),
    [
        ("true", Review()),
        ("off", None),
        ("codex", Review(agent=Agent(kind="codex"))),
        ("{command: x, max_rounds: 1}", Review(agent=Agent(kind="command", command="x"), max_rounds=1)),
        ("{agent: codex, instructions: Look.}", Review(agent=Agent(kind="codex"), instructions="Look.")),
    ],
)
def test_a_review_has_short_forms(tmp_path, written, review):
    assert load(tmp_path, f"review: {written}").prd.review == review


def criteria(folder, written):
    return load(folder, f"acceptance_criteria: {written}", base="goal: x\n").prd.acceptance_criteria


def test_every_criterion_has_a_name_of_its_own(tmp_path):
    names = [c.name for c in criteria(tmp_path, "[make, make, {name: make (2), run: ls}]")]
    assert names == ["make", "make (3)", "make (2)"]
    assert "duplicate name 'a'" in refusal(criteria, tmp_path, "[{name: a, run: ls}, {name: a, run: pwd}]")


def test_prose_is_refused_as_a_bare_string_and_never_under_run(tmp_path):
    message = refusal(criteria, tmp_path, "All tests pass")
    assert ":3: " in message
    assert "run: pytest -q" in message
    assert "psql" in refusal(criteria, tmp_path, "SELECT count(*) FROM old = 0")
    assert "prose" in refusal(load, tmp_path, "tasks: [{title: a, acceptance_criteria: It works}]")
    assert criteria(tmp_path, "{run: All tests pass}")[0].run == "All tests pass"


def test_a_holdout_is_a_folder_beside_the_prd_and_a_report_lies_in_the_repository(tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "hidden").mkdir()
    assert criteria(tmp_path / "repo", "{run: ls, holdout: ../hidden}")[0].holdout == str(tmp_path / "hidden")
    assert "no folder" in refusal(criteria, tmp_path, "{run: ls, holdout: absent}")
    assert "inside the repository" in refusal(criteria, tmp_path, "{run: ls, junit: /tmp/junit.xml}")


def test_what_is_loaded_comes_back_from_its_json_exactly(tmp_path):
    keys = """
        budget: {max_cost_usd: 1.500, max_wall_clock_hours: 1s, max_tokens_total: 8e6}
        setup: [a, b]
        acceptance_criteria: {run: x, junit: " "}
        progress: {run: x, noise: 0.001%}
        agent: {prices: {input: 1e-7, output: 1e3}, thinking: no}
        review: true
        sandbox: {network: true, setup_network: []}
        escalation: {agents: [codex, {command: "true"}]}
        tasks: [One, {title: "null", priority: P0, acceptance_criteria: "true", depends_on: one}]
    """
    loaded = load(tmp_path, keys, base="goal: x\n")
    again = LoadedPrd.model_validate_json(loaded.model_dump_json())
    assert (again, again.model_dump_json()) == (loaded, loaded.model_dump_json())
    assert (again.prd.budget.max_cost_usd, again.prd.setup) == (Decimal("1.5"), "a\nb")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("kind: codex", "not to `kind: codex`"),
        ("kind: claude-code, auth: login", "not to `auth: login`"),
        ("base_url: 'https://other.invalid'", "Set ANTHROPIC_VERTEX_BASE_URL"),
    ],
)
def test_a_cloud_serves_only_claude_and_only_at_the_users_address(tmp_path, keys, words):
    with pytest.raises(TreadleError, match=words):
        load_text(
            tmp_path,
            f"---\ngoal: Mend it.\nacceptance_criteria: make\nagent: {{provider: Vertex, {keys}}}\n---\n",
        )
