"""What a run remembers between iterations, outside the tree: handoffs, decisions, steering, trees seen."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from treadle.core.handoff import STEERING_TOKENS, Handoff, LedgerEntry, Sealed
from treadle.core.standing import Standing
from treadle.core.text import count_tokens
from treadle.core.value import Value
from treadle.errors import TreadleError
from treadle.workspace.files import append_line, load, read_lines, save
from treadle.workspace.folder import RunFolder


class _Steering(Value):
    texts: dict[str, str] = {}


class _Decisions(Value):
    """One line of the ledger: all that one iteration decided."""

    iteration: int
    entries: tuple[LedgerEntry, ...]


class Pages(Value):
    """The part of a notebook that another host needs."""

    handoffs: dict[str, Sealed] = {}
    decisions: tuple[_Decisions, ...] = ()
    steering: _Steering = _Steering()


def check_steering(texts: list[str]) -> None:
    if (size := sum(map(count_tokens, texts))) > STEERING_TOKENS:
        raise TreadleError(
            f"Steering stays in every prompt, so a run takes {STEERING_TOKENS:,} tokens of it at most; this "
            f"would make about {size:,}. Shorten it, or put it in the PRD and use `treadle resume --prd`."
        )


class Notebook:
    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.path / "notebook"
        self._ledger = self._path / "decisions.jsonl"
        self._steering = self._path / "steering.json"

    def write_handoff(self, name: str, handoff: Handoff) -> None:
        save(self._handoff(name), Sealed.of(handoff))
        entries = [LedgerEntry(iteration=handoff.iteration, **dict(c)) for c in handoff.note.decisions]
        if entries and handoff.iteration not in {line.iteration for line in self._ledger_lines()}:
            line = _Decisions(iteration=handoff.iteration, entries=tuple(entries))
            append_line(self._ledger, line.model_dump_json())

    def handoff(self, name: str | None) -> Handoff | None:
        """One that fails its checksum is not passed on; the next agent is told so."""
        if name is None:
            return None
        sealed = self._sealed(name)
        damaged = Handoff(iteration=0, remarks=("The last handoff was damaged, and is left out.",))
        return (sealed and sealed.open()) or damaged

    def decisions(self) -> tuple[LedgerEntry, ...]:
        return tuple(entry for line in self._ledger_lines() for entry in line.entries)

    def steering(self) -> list[str]:
        return list(self._steered().texts.values())

    def steer(self, key: str, text: str) -> None:
        texts = {**self._steered().texts, key: text}
        check_steering(list(texts.values()))
        save(self._steering, _Steering(texts=texts))

    def first_sight(self, tree: str, iteration: int) -> bool:
        """Whether no other iteration had this tree before."""
        mark = self._path / "trees" / tree
        if not mark.exists():
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.write_text(str(iteration))
        return mark.read_text() in ("", str(iteration))

    def pages(self, standing: Standing) -> Pages:
        names = {standing.handoff, *(effort.handoff for effort in standing.efforts.values())}
        handoffs = {name: sealed for name in sorted(filter(None, names)) if (sealed := self._sealed(name))}
        return Pages(handoffs=handoffs, decisions=self._ledger_lines(), steering=self._steered())

    def restore(self, pages: Pages) -> None:
        for name, sealed in pages.handoffs.items():
            save(self._handoff(name), sealed)
        save(self._steering, pages.steering)
        self._ledger.unlink(missing_ok=True)
        for line in pages.decisions:
            append_line(self._ledger, line.model_dump_json(), sync=False)

    def _sealed(self, name: str) -> Sealed | None:
        try:
            return load(self._handoff(name), Sealed)
        except ValidationError:
            return None

    def _handoff(self, name: str) -> Path:
        return self._path / "handoffs" / f"{Path(name).name}.json"

    def _steered(self) -> _Steering:
        return load(self._steering, _Steering) or _Steering()

    def _ledger_lines(self) -> tuple[_Decisions, ...]:
        """A damaged line costs its own decisions, not the run."""
        lines = []
        for line in read_lines(self._ledger):
            with suppress(ValidationError):
                lines.append(_Decisions.model_validate_json(line))
        return tuple(lines)
