from pathlib import Path

from treadle.storage.folder import default_home


def test_on_macos_a_new_home_has_no_space_and_an_earlier_one_is_kept():
    usual, earlier = Path.home() / ".local/share/treadle", Path.home() / "Library/Application Support/treadle"
    assert default_home("darwin") == usual
    earlier.mkdir(parents=True)
    assert (default_home("darwin"), default_home("linux")) == (earlier, usual)
