import json

import pytest

from tests.prd.writing import load_tasks, refusal


@pytest.fixture
def read(tmp_path):
    return lambda data: load_tasks(tmp_path, "tasks.json", json.dumps(data, indent=1))


def test_ralph_stories_keep_their_marks_priorities_and_notes(read):
    stories = [
        {"id": "US-1", "title": "A", "passes": True, "priority": 2, "notes": ""},
        {
            "id": "US-2",
            "title": "B",
            "description": "As a user.",
            "acceptanceCriteria": ["Typecheck passes", "true"],
            "dependsOn": ["US-1"],
            "agent": "backend-dev",
            "passes": False,
        },
    ]
    first, second = read({"userStories": stories}).prd.tasks
    assert (first.done, first.priority, first.description) == (True, 2, "")
    assert (second.done, second.depends_on) == (False, ("US-1",))
    assert (second.acceptance_criteria, second.agent) == ((), None)
    assert second.description.startswith("As a user.\n\nAcceptance criteria:\n- Typecheck passes\n- true")


def test_task_master_reads_one_tag_with_subtasks_as_notes_and_passes_over_the_cancelled(read):
    tasks = [
        {
            "id": 1,
            "title": "A",
            "status": "done",
            "subtasks": [{"id": 1, "title": "Part", "status": "pending"}],
        },
        {"id": 2, "title": "B", "status": "cancelled"},
        {"id": 3, "title": "C", "status": "in-progress", "priority": "high", "dependencies": ["1.1", 2]},
    ]
    loaded = read({"spike": {"tasks": [{"id": 1, "title": "Other"}]}, "master": {"tasks": tasks}})
    first, third = loaded.prd.tasks
    assert (first.done, third.done, third.depends_on, third.priority) == (True, False, ("1",), 1)
    assert "title: Part" in first.description
    assert "passed over 1 item marked as cancelled" in loaded.warnings[0]
    assert "spike" in loaded.warnings[1]
    assert read({"tasks": tasks}).prd.tasks == loaded.prd.tasks


def test_ralphy_groups_become_stages(tmp_path):
    text = """
        tasks:
          - {title: A, completed: yes, parallel_group: 1}
          - {title: B, parallel_group: 10, verify: [{command: grep -c x y, expect: none}]}
    """
    first, second = load_tasks(tmp_path, "tasks.yml", text).prd.tasks
    assert [(first.done, first.stage), (second.done, second.stage)] == [(True, 1), (False, 10)]
    assert (second.acceptance_criteria, "grep -c x y" in second.description) == ((), True)


def test_features_are_done_by_any_usual_mark(read):
    marks = [
        {"passes": True},
        {"completed": "2025-06-01"},
        {"status": "passing"},
        {"status": "✅ Done (merged)"},
    ]
    marks += [{"passes": False, "status": "done"}, {"status": "not done"}, {"passes": None}, {}]
    features = [{"category": "ui", "description": f"Feature {n}", **mark} for n, mark in enumerate(marks)]
    tasks = read(features).prd.tasks
    assert [task.done for task in tasks] == [True] * 4 + [False] * 4
    assert (tasks[0].title, tasks[0].group) == ("Feature 0", "ui")
    assert read({"Features": features}).prd.tasks == tasks


def test_a_task_file_can_give_checks_and_an_agent(read):
    (task,) = read(
        [{"title": "A", "acceptance_criteria": ["test -f a"], "agent": {"command": "x"}}]
    ).prd.tasks
    assert (task.acceptance_criteria[0].run, task.agent.kind, task.description) == (
        "test -f a",
        "command",
        "",
    )
    (task,) = read([{"title": "A", "acceptance_criteria": ["It is fast", {"run": "bench"}]}]).prd.tasks
    assert [criterion.run for criterion in task.acceptance_criteria] == ["bench"]
    assert "It is fast" in task.description


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[\n{"title": "A"},\n]', "tasks.json:3: this is not valid JSON, at column 1: a comma ends a list"),
        ('[\n// note\n{"title": "A"}]', "JSON has no comments"),
        ('[{"title": "A",\n"passes": true, "passes": false}]', "tasks.json:2: duplicate key 'passes'"),
        ('[\n{"passes": true}]', "tasks.json:2: this task has no `title`"),
        ('[{"title": "A", "dependencies": [9]}]', "unknown id"),
        ('[{"title": "A", "agent": {"kind": "command"}}]', "needs a `command`"),
        ("", "found no tasks"),
        ("```json\n[]\n```", "code fence"),
        ('{"name": "a-package"}', "found no tasks"),
        ('{"tasks": "elsewhere.md"}', "found no tasks"),
        ("[" * 100_000, "nested more than"),
        (json.dumps(["x"] * 2001), "the limit is 2,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, text, said):
    assert said in refusal(load_tasks, tmp_path, "tasks.json", text)
