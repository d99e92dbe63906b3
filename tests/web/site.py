"""A dashboard with a home and a fake model of its own, and real runs in that home."""

from contextlib import ExitStack, closing

from tests.e2e.harness import Treadle
from tests.fakes.messages import FakeMessages
from tests.support import clean_environment
from tests.web.serving import Served


class Site(Served):
    def __init__(self, path, server, forks):
        self._scripts, self._open = {}, ExitStack()
        self.model = self._open.enter_context(FakeMessages(self._reply))
        env = clean_environment(path) | {"TEMPORAL_ADDRESS": server, "ANTHROPIC_BASE_URL": self.model.url}
        self.owner = self._open.enter_context(closing(Treadle(path, env, forks)))
        super().__init__(self.owner)

    def new(self, name, script=None):
        """The harness for one more run, with a repository of its own. Its page is at `.page`.

        `script` answers the built-in agent, in a run whose PRD has the run's id in its goal or body.
        """
        treadle = Treadle(self.owner.path / name, self.owner.env, self.owner.forks)
        treadle.id = f"{name}-{treadle.id[-4:]}"
        treadle.path = self.owner.path / treadle.id
        treadle.path.mkdir()
        treadle.repo, treadle.page = treadle.path / "repo", f"/runs/{treadle.id}"
        self._scripts |= {treadle.id: script} if script else {}
        return self._open.enter_context(closing(treadle))

    def _reply(self, request):
        [script] = [script for run_id, script in self._scripts.items() if run_id in str(request.body)]
        return script(request)

    def close(self):
        self._open.close()
