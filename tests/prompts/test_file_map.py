from treadle.prompts.file_map import file_map


def test_many_small_folders_do_not_crowd_out_the_source():
    locales = [f"locale/{n}/app.po" for n in range(40)]
    source = [f"src/app/deep/m{n:02}.py" for n in range(30)]
    lines = file_map(["README.md", ".github/ci.yml", *locales, *source]).splitlines()

    assert (lines[0], lines[-1], len(lines)) == ("./: README.md", "(and 30 more folders)", 13)
    assert lines[-2].startswith("src/app/deep/: m00.py m01.py") and lines[-2].endswith("m23.py (and 6 more)")
