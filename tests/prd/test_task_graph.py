import pytest

from tests.prd.writing import load, refusal


def chain(count):
    return "tasks:\n" + "".join(
        f"- {{id: t{n}, title: x, depends_on: [t{n + 1}]}}\n" for n in range(1, count)
    )


def test_a_task_in_place_is_a_title_or_its_keys(tmp_path):
    keys = """
        tasks:
          - Auth: add a login
          - Title: Log out
            id: out
            depends_on: "Auth: add a login"
            acceptance_criteria: make out
            agent: codex
            priority: low
          - {title: Docs, depends_on: "OUT, auth-add-a-login"}
    """
    login, out, docs = load(tmp_path, keys).prd.tasks
    assert (login.id, login.title) == ("auth-add-a-login", "Auth: add a login")
    assert (out.depends_on, out.acceptance_criteria[0].name) == ((login.id,), "make out")
    assert (out.agent.kind, out.priority, docs.depends_on) == ("codex", 3, ("out", login.id))


def test_made_ids_are_distinct_and_do_not_depend_on_position(tmp_path):
    titles = ["Write it", "登录", "退出", "x" * 60 + " one", "x" * 60 + " two", "Réparer"]
    ids = [task.id for task in load(tmp_path, f"tasks: {titles}").prd.tasks]
    assert [task.id for task in load(tmp_path, f"tasks: {titles[::-1]}").prd.tasks] == ids[::-1]
    assert len(set(ids)) == len(ids)
    assert all(name.isascii() and len(name) <= 40 for name in ids)
    assert [t.id for t in load(tmp_path, "tasks: [a, a, {id: a-2, title: b}]").prd.tasks] == [
        "a",
        "a-3",
        "a-2",
    ]


@pytest.mark.parametrize(
    ("tasks", "said"),
    [
        ("{id: a, title: x}, {id: a, title: y}", "duplicate task id 'a'"),
        ("store, {title: b, depends_on: stor}", "unknown id in `depends_on`: 'stor'. Did you mean 'store'?"),
        ("{title: a, depends_on: a}", "cycle: a -> a"),
        (
            "{title: a, depends_on: b}, {title: b, depends_on: c}, {title: c, depends_on: a}",
            "a -> b -> c -> a",
        ),
        ("{title: a, depends_on: b}, {title: b, stage: 1}", "its stage is later"),
    ],
)
def test_tasks_that_cannot_be_ordered_are_refused(tmp_path, tasks, said):
    assert said in refusal(load, tmp_path, f"tasks: [{tasks}]")


def test_a_chain_of_two_thousand_tasks_loads_and_one_more_is_refused(tmp_path):
    loaded = load(tmp_path, chain(2000) + "- t2000")
    assert len(loaded.prd.tasks) == 2000
    assert "`budget.max_iterations` is 50" in loaded.warnings[0]
    assert "the limit is 2,000" in refusal(load, tmp_path, chain(2001) + "- t2001")
