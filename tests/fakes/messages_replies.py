"""What a script for the fake Messages API can answer. Join blocks with `+`: `think("Hm.") + bash("ls")`."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Reply:
    blocks: tuple = ()
    stop_reason: str | None = None
    greedy: bool = False
    uncounted: bool = False
    status: int = 200
    error: dict | None = None
    retry_after: object = None
    cut: bool = False
    hang: str | None = None
    delay: float = 0
    early: bool = False

    def __add__(self, other):
        return replace(other, blocks=self.blocks + other.blocks)


def say(text):
    return Reply(({"type": "text", "text": text},))


def think(text):
    return Reply(({"type": "thinking", "thinking": text},))


def tool(name, /, **input):
    return Reply(({"type": "tool_use", "name": name, "input": input},))


def bash(command):
    """Calls the shell tool under the name that the client gave it: `bash`, or Claude Code's `Bash`."""
    return tool("bash", command=command)


def stopping(reply, stop_reason):
    return replace(reply, stop_reason=stop_reason)


def greedy(reply=None):
    """Billed for all of `max_tokens`. By default a shell call, so that the agent comes back for more."""
    return replace(reply or bash("true"), greedy=True)


def uncounted(reply):
    """Billed, but reported as no usage at all, as some compatible servers do."""
    return replace(reply, uncounted=True)


def http_error(status, type="api_error", retry_after=None, message=None):
    """A refusal before any output. It is not billed."""
    return Reply(status=status, error={"type": type, "message": message or type}, retry_after=retry_after)


def cut_stream(reply):
    """The stream ends in the middle of the last block, with no error. It is billed in full."""
    return replace(reply, cut=True)


def error_mid_stream(reply, type="overloaded_error"):
    """Status 200, then an error event in the middle of the last block. It is billed in full."""
    return replace(reply, cut=True, error={"type": type, "message": type})


def error_before_content(type="overloaded_error"):
    """Status 200, then an error event in place of the first block. No output is billed."""
    return Reply(cut=True, early=True, error={"type": type, "message": type})


def hang(reply=None, *, mid_stream=False):
    """Billed at once, but not answered until `fake.release()`."""
    return replace(reply or say("Released."), hang="mid_stream" if mid_stream else "before")


def delay(seconds, reply):
    return replace(reply, delay=seconds)


def is_reminder(request):
    """Of the built-in agent, to a model that ended its turn with no handoff."""
    return "without a handoff" in request.last_text


def steps(*replies):
    """A script that gives one reply a step, and then ends its turn."""
    return lambda request: replies[request.step] if request.step < len(replies) else say("Done.")
