"""What a PRD can say, with its defaults."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Criterion(Section):
    name: str
    run: str
    timeout: float = 600
    junit: str | None = None
    holdout: str | None = None


class Budget(Section):
    max_iterations: int = 50
    max_tokens_total: int = 8_000_000
    max_cost_usd: Decimal | None = Decimal(200)
    max_wall_clock_hours: float = 12
    max_tokens_per_iteration: int = 200_000
    max_minutes_per_iteration: float = 30


class Progress(Section):
    run: str
    direction: Literal["down", "up"] = "down"
    samples: int = 1
    noise: float = 0
    timeout: float = 600


class Stagnation(Section):
    iterations: int = 3


class Drift(Section):
    tolerance: float = 0.1
    patience: int = 2


class Prices(Section):
    input: Decimal
    output: Decimal
    cache_write: Decimal | None = None
    cache_read: Decimal | None = None


class Agent(Section):
    kind: Literal["anthropic", "claude-code", "codex", "command"] = "anthropic"
    model: str | None = None
    auth: Literal["key", "login"] = "key"
    command: str | None = None
    args: tuple[str, ...] = ()
    prices: Prices | None = None
    base_url: str | None = None
    retries: int = 6
    context_tokens: int = 200_000
    thinking: bool = True


class Escalation(Section):
    on_repeated_failure: str | None = None
    human_contact: str | None = None
    agents: tuple[Agent, ...] = ()


class Sandbox(Section):
    mode: Literal["auto", "required", "off"] = "auto"
    network: bool | tuple[str, ...] = False
    setup_network: bool | tuple[str, ...] = ("*",)
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()


class Policy(Section):
    allow: tuple[str, ...] = ()
    confirm: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    confirm_timeout: float = 3600


class Review(Section):
    agent: Agent | None = None
    max_rounds: int = 2
    instructions: str | None = None


class Task(Section):
    id: str
    title: str
    description: str = ""
    depends_on: tuple[str, ...] = ()
    acceptance_criteria: tuple[Criterion, ...] = ()
    agent: Agent | None = None
    priority: int | None = None
    group: str | None = None
    stage: int = 0
    done: bool = False


class Prd(Section):
    goal: str
    acceptance_criteria: tuple[Criterion, ...]
    setup: str | None = None
    budget: Budget = Budget()
    progress: Progress | None = None
    stagnation: Stagnation = Stagnation()
    drift: Drift = Drift()
    on_regression: Literal["keep", "revert"] = "keep"
    out_of_scope: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    escalation: Escalation = Escalation()
    agent: Agent = Agent()
    sandbox: Sandbox = Sandbox()
    policy: Policy = Policy()
    review: Review | None = None
    tasks: tuple[Task, ...] = ()
    parallel: int = 1
    deliver: Literal["branch", "pull-request"] = "branch"


class LoadedPrd(Section):
    """A PRD with all that it refers to read and resolved. Its JSON is what a run freezes."""

    prd: Prd
    body: str = ""
    path: str
    task_file: str | None = None
    warnings: tuple[str, ...] = ()
