"""A dry run says what stands between the PRD and a useful run."""


def test_it_names_the_check_that_could_not_start_and_no_other(treadle):
    done = treadle.project(checks=["false", "no-such-runner"])("run", "prd.md", "--dry-run")
    assert done.out.count("could not start") == 1
    assert "'no-such-runner' could not start: bash: line 1: no-such-runner: command not found" in done.out
    assert "Start the run" not in done.out


def test_a_setup_that_lacks_an_ignored_file_says_what_to_add(treadle):
    treadle.project({".gitignore": ".env\n"}, setup="source .env")
    (treadle.repo / ".env").write_text("A=1\n")
    assert "add `copy: [.env]`" in treadle("run", "prd.md", "--dry-run").out.partition("(setup_failed)")[2]
