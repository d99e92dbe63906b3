"""What a model's name tells about it."""

import re


def claude_version(model: str) -> tuple[int, int]:
    """(0, 0) for any other model."""
    match = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d\d?)(?!\d))?", model)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def is_openais(model: str) -> bool:
    """As OpenAI serves it: not its open weights, nor a router's `openai/…`."""
    return bool(re.match(r"(ft:)?(gpt-\d|o\d|codex-|chatgpt-)", model))


def reasons(model: str) -> bool:
    """For one of OpenAI's."""
    return not re.match(r"(ft:)?(gpt-[34]\b|gpt-4o|chatgpt-)", model) and "-chat" not in model
