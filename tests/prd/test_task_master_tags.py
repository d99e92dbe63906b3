"""Task Master keeps several lists in one file, and says elsewhere which is in use."""

import json

import pytest

from tests.prd.writing import load, refusal
from tests.support import write_files
from treadle.prd.task_files.formats import tick

FILE = ".taskmaster/tasks/tasks.json"
TAGS = {
    "master": {"tasks": [{"id": 1, "title": "Old", "status": "pending"}]},
    "Feature-x": {"tasks": [{"id": 1, "title": "New", "status": "pending"}]},
    "empty": {"tasks": []},
}


def loaded_with(tmp_path, **settings):
    write_files(
        tmp_path, {FILE: json.dumps(TAGS)} | {f".taskmaster/{n}.json": t for n, t in settings.items()}
    )
    return load(tmp_path, f"tasks: {FILE}")


@pytest.mark.parametrize(
    ("settings", "tag"),
    [
        ({}, "master"),
        ({"state": '\ufeff{\r\n"currentTag": "Feature-x"}', "config": "{}"}, "Feature-x"),
        ({"state": "", "config": '{"global": {"defaultTag": "Feature-x"}}'}, "Feature-x"),
        ({"state": '{"currentTag": "deleted"}'}, "master"),
    ],
)
def test_the_current_tag_is_read_and_ticked(tmp_path, settings, tag):
    loaded = loaded_with(tmp_path, **settings)
    assert [task.title for task in loaded.prd.tasks] == [TAGS[tag]["tasks"][0]["title"]]
    ticked = json.loads(tick((tmp_path / FILE).read_bytes(), FILE, {"1": True}, loaded.task_tag))
    assert [name for name in TAGS if ticked[name] != TAGS[name]] == [tag]


@pytest.mark.parametrize(
    ("state", "said"), [('{"currentTag": "empty"}', "current tag, empty, has no tasks"), ("{", "state.json")]
)
def test_no_other_list_stands_in_for_one_that_cannot_be_read(tmp_path, state, said):
    assert said in refusal(loaded_with, tmp_path, state=state)
