import shutil

from tests.checking import prd_with
from tests.runs import frozen_folder
from tests.support import make_repo
from treadle.storage.stop_marker import clear_stop, kill_file_for


async def test_a_run_id_that_comes_back_obeys_the_kill_file_of_its_new_repository(folder, tmp_path):
    for name in ("first", "second"):
        repo = make_repo(tmp_path / name, {"a": ""})
        await frozen_folder(folder, repo, prd_with("true"))
        clear_stop(folder)
        (repo / "LOOP_KILL").touch()
        assert kill_file_for(folder) == repo / "LOOP_KILL"
        shutil.rmtree(folder.path)
        folder.create()
