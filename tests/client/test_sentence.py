import pytest

from tests.support import write_files
from treadle.client.sentence import agent_at_hand
from treadle.errors import TreadleError

SIGN_INS = {"claude": ".claude/.credentials.json", "codex": ".codex/auth.json"}


@pytest.mark.parametrize(
    ("keys", "signed_in", "expected"),
    [
        (["ANTHROPIC", "OPENAI"], ["claude"], ("anthropic", "key")),
        (["OPENAI"], ["claude", "codex"], ("codex", "key")),
        (["OPENAI"], [], ("openai", "key")),
        (["OPENAI"], ["claude"], ("claude-code", "login")),
        ([], ["codex"], ("codex", "login")),
        ([], [], None),
    ],
)
def test_the_agent_is_the_first_that_this_machine_can_run(tmp_path, monkeypatch, keys, signed_in, expected):
    for provider in {"ANTHROPIC", "OPENAI"} - set(keys):
        monkeypatch.delenv(f"{provider}_API_KEY")
    for program in signed_in:
        write_files(tmp_path, {f"bin/{program}": "", SIGN_INS[program]: "{}"})
        (tmp_path / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))

    if expected:
        assert tuple(agent_at_hand().values()) == expected
    else:
        with pytest.raises(TreadleError, match="export ANTHROPIC_API_KEY"):
            agent_at_hand()
