import pytest

from tests.prd.writing import load_tasks, refusal


@pytest.fixture
def tasks(tmp_path):
    return lambda text: load_tasks(tmp_path, "tasks.md", text).prd.tasks


def test_a_task_is_a_box_with_no_box_beneath_it_outside_code_and_comments(tmp_path):
    text = """
        - [ ] Parent
          - [x] Dash
          - a plain item
            * [X] Star
        1. [ ] Numbered
        + [] Tight
        - [~] Another mark
        - [x](https://example.com) a link
        ~~~
        - [ ] Fenced
        ~~~
        <!--
        - [ ] Commented out
        -->
        <details>
        - [ ] Folded
        </details>

        ## Indented
            - [ ] Four spaces
    """
    loaded = load_tasks(tmp_path, "tasks.md", text)
    assert [(task.title, task.done) for task in loaded.prd.tasks] == [
        ("Dash", True),
        ("Star", True),
        ("Numbered", False),
        ("Tight", False),
        ("Folded", False),
        ("Four spaces", False),
    ]
    assert loaded.warnings == ("tasks.md: passed over 1 item with a mark other than [ ] or [x] (line 8).",)


def test_headings_parents_and_plain_items_are_a_tasks_context(tasks):
    later, first = tasks("""
        # Plan
        ## Low priority
        - [ ] 5 verbs work
        ## High Priority
        Mind the cache.
        - [ ] 1. Storage
          - Use SQLite
          - [ ]* 1.1 Open the file
            - _Requirements: 2.1_

        A closing remark.
    """)
    assert (later.id, later.title, later.priority) == ("5-verbs-work", "5 verbs work", 3)
    assert (first.id, first.title, first.priority) == ("1.1", "Open the file", 1)
    assert first.group == "High Priority / 1. Storage"
    assert first.description.split("\n\n") == [
        "- _Requirements: 2.1_",
        "Part of: High Priority\nMind the cache.",
        "Part of: 1. Storage\n- Use SQLite",
    ]


def test_written_ids_are_kept_unless_they_repeat(tasks):
    found = tasks("""
        - [ ] **SC-001**: Bold id
        - [ ] **AB-2: Bold title**
        - [ ] Task 3: Worded
        - [ ] UTF-8 output
        - [ ] 1. Once
        - [ ] 1. Twice
    """)
    assert [task.id for task in found] == ["SC-001", "AB-2", "3", "utf-8-output", "1-once", "1-twice"]
    assert found[1].title == "**Bold title**"


def test_a_dependency_on_a_parent_is_one_on_its_tasks_and_prose_is_none(tasks):
    found = tasks("""
        - [ ] 1. Parent
          - [ ] 1.1 One
          - [ ] 1.2 Two, which depends on 3 packages
        - [ ] 2. After
          - _Depends on: task 1_
        - [ ] 3. Upgrade
          - Dependencies: 4.17.0
    """)
    assert [task.depends_on for task in found] == [(), (), ("1.1", "1.2"), ()]


SPEC_KIT = """
    ## Phase 1: Setup
    - [x] T001 Lay out
    - [ ] T002 [P] Lint
    - [ ] T003 [P] [US1] Format
    ## User Story 1 - Log in
    - [ ] T004 [P] Model
    - [ ] T005 Service (depends on T001-T003 and T004)
"""


def test_spec_kit_tasks_go_in_order_but_for_parallel_neighbours(tasks):
    found = tasks(SPEC_KIT)
    assert [task.stage for task in found] == [1, 2, 2, 3, 4]
    assert (found[2].title, found[4].depends_on) == ("[US1] Format", ("T001", "T002", "T003", "T004"))


def test_a_dependency_on_a_later_task_outranks_the_order_and_an_unknown_one_is_refused(tasks):
    assert {task.stage for task in tasks(SPEC_KIT.replace("Lint", "Lint (depends on T004)"))} == {0}
    assert "tasks.md:4: task 'T002'" in refusal(tasks, SPEC_KIT.replace("Lint", "Lint (depends on T044)"))


def test_each_story_is_a_task_and_its_boxes_are_its_notes(tmp_path):
    text = """
        ## Use 2 servers
        ### US-001: Store ✅
        ### US-002 — List
        **Priority:** 2
        **Depends on:** US-001 (the store), US-004
        #### Criteria
        - [x] Sorted
        - [ ] Tests pass
        ### **US-003**: Show
        - [x] Shown
        ### US-004
        As a user, I log in.

        **Status:** Done
        ## Before release
        - [ ] Tell support
    """
    loaded = load_tasks(tmp_path, "prd-notes.md", text)
    assert [(task.id, task.title, task.done) for task in loaded.prd.tasks] == [
        ("US-001", "Store", True),
        ("US-002", "List", False),
        ("US-003", "Show", True),
        ("US-004", "As a user, I log in.", True),
    ]
    listing = loaded.prd.tasks[1]
    assert (listing.depends_on, listing.priority) == (("US-001", "US-004"), 2)
    assert listing.description.endswith("- Sorted\n- Tests pass")
    assert "1 item with a box but in no story" in loaded.warnings[0]


def test_no_break_spaces_hide_no_story(tasks):
    assert [task.id for task in tasks("### US-1: A\n###\xa0US-2:\xa0B\n")] == ["US-1", "US-2"]


def test_a_file_past_a_limit_is_refused(tasks):
    assert "the limit is 2,000" in refusal(tasks, "- [ ] a\n" * 2001)
    assert "the limit is 100,000 lines" in refusal(tasks, "a\n" * 100_001)


def test_a_file_with_no_tasks_says_what_was_looked_for(tasks):
    message = refusal(tasks, "| task | done |\n|---|---|\n| a | no |\n\n- [-] b\n")
    assert all(words in message for words in ("no tasks", "- [ ]", "US-001", "passed over 1 item"))
