from treadle.prompts.file_map import file_map

TEST = "tests/test_app.py"


def test_many_small_folders_do_not_crowd_out_the_source():
    others = [*(f"locale/{n}/app.po" for n in range(40)), *(f"plugins/{n}/main.py" for n in range(20))]
    source = [f"src/app/deep/m{n:02}.py" for n in range(30)]
    lines = file_map(["README.md", ".github/ci.yml", *others, *source, TEST], {TEST}).splitlines()

    assert (lines[0], lines[-2], len(lines)) == ("./: README.md", "tests/: test_app.py", 10)
    assert lines[-3].startswith("src/app/deep/: m00.py m01.py") and lines[-3].endswith("m23.py (and 6 more)")
    assert lines[-1].startswith("And 54 more folders, in locale/ plugins/10/")


def test_the_working_folder_comes_before_fuller_ones():
    others = [f"services/{n}/m{m}.py" for n in range(20) for m in range(5)]
    text = file_map([*others, "pay/setup.py", "pay/src/pay.py"], workdir="pay")
    assert text.startswith("pay/: setup.py\npay/src/: pay.py\n")
