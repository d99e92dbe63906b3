import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.prd.planned import load_plan, plan_text, sound_tasks
from treadle.prd.source import Mistake
from treadle.protocol.handoff import PlannedTask

SIGNS = [*"aé:#-'\"[]{} \n", "---", "null", "1e3", "goal:"]
WORDS = st.lists(st.sampled_from(SIGNS), max_size=30)
TEXTS = WORDS.map(lambda words: "".join(words).strip()).filter(bool)


def planned(*tasks):
    return [PlannedTask.model_validate(task) for task in tasks]


def test_ids_may_be_numbers_or_left_out_and_a_dependency_may_be_a_title():
    tasks = planned({"id": 1, "title": "Parse"}, {"title": "Show it", "depends_on": [1, "parse", "old"]})
    assert [(task.id, task.depends_on) for task in sound_tasks(tasks, {"old"})] == [
        ("1", ()),
        ("show-it", ("1",)),
    ]


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([], 'no "tasks"'),
        ([{"id": "a"}], "task number 1 has no title"),
        ([{"id": "a", "title": "A"}] * 2, "'a' is used twice"),
        ([{"id": "old", "title": "A"}], "'old' is used twice"),
        ([{"id": "a", "title": "A", "depends_on": ["a"]}], "makes a cycle"),
        ([{"title": "A"}] * 101, "the limit is 100"),
    ],
)
def test_an_unsound_plan_is_refused_with_its_cause(tasks, cause):
    with pytest.raises(Mistake, match=cause):
        sound_tasks(planned(*tasks), {"old"})


@given(title=TEXTS, description=TEXTS, assumption=TEXTS)
def test_a_plan_that_nobody_edits_reads_back_the_same(tmp_path_factory, title, description, assumption):
    tasks = sound_tasks(planned({"id": "a", "title": title, "description": description}), ())
    file = tmp_path_factory.getbasetemp() / "plan.yaml"
    file.write_text(plan_text("run", tasks, [assumption]), encoding="utf-8")
    assert load_plan(file) == (tasks, (assumption,))
