"""A repository that grows commit by commit, and the mining of it."""

import yaml

from tests.support import git, make_repo, write_files
from treadle.evaluation.mining.history import mine
from treadle.evaluation.mining.scoring import score
from treadle.evaluation.mining.start import start_of
from treadle.evaluation.mining.tasks import MinedTask
from treadle.git.origin import find_origin
from treadle.prd.settings import prd_for
from treadle.storage.folder import home


class Project:
    def __init__(self, path, files):
        self.path = make_repo(path, files)
        self.folder = home() / "evaluations" / "one"

    def commit(self, message, files):
        return commit(self.path, message, files)

    def set(self, check, **keys):
        (self.path / ".git/info/exclude").write_text("/treadle.yaml\n.env\n")
        (self.path / "treadle.yaml").write_text(
            yaml.safe_dump({"acceptance_criteria": {"run": check}, **keys})
        )

    async def mine(self, commits=50, **options):
        settings = prd_for(self.path, {"goal": "Mine."}, None, dict).prd
        origin = await find_origin(None, None, around=self.path)
        found = await mine(self.folder, origin, settings, commits, **options)
        self.outcomes = {one.title: "task" if isinstance(one, MinedTask) else one.why for one in found}
        return {one.title: one for one in found}

    async def score(self, task, files):
        """Of an answer that changes these files."""
        start, clone = await start_of(self.folder, task, task.commit), self.path.with_name(task.commit)
        if not clone.exists():
            git(self.path, "clone", "-q", start.repository, clone)
        git(clone, "reset", "-q", "--hard", task.parent)
        answer = commit(clone, "Answer", files)
        git(clone, "push", "-qf", "origin", "HEAD:refs/heads/answer")
        return await score(self.folder, task, start.repository, answer)


def commit(repo, message, files):
    """None removes a file, and a text that starts with a plus is added to it."""
    for name, text in files.items():
        if text is None:
            (repo / name).unlink()
        else:
            write_files(repo, {name: (repo / name).read_text() + text[1:] if text[:1] == "+" else text})
    git(repo, "add", "-A")
    git(repo, "commit", "-q", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")
