"""What a PRD can say, with its defaults and its short forms."""

from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, field_validator, model_validator
from pydantic.fields import FieldInfo

from treadle.agents.kinds import KINDS, Kind
from treadle.prd.spellings import (
    ANY_CASE,
    EMPTY_IS_NONE,
    ONE_OR_MANY,
    SWITCHES,
    Arguments,
    Count,
    Fraction,
    Hosts,
    Hours,
    InnerPath,
    Minutes,
    Money,
    MoneyOrNone,
    Noise,
    OptionalScript,
    OptionalText,
    PoolName,
    Script,
    Seconds,
    Size,
    Switch,
    Text,
    Texts,
)
from treadle.protocol.preparation import Preparation
from treadle.protocol.value import Value

MAX_TASKS = 2_000
MAX_ATTEMPTS = 32
PRIORITY_WORDS = {"critical": 0, "urgent": 0, "high": 1, "medium": 2, "normal": 2, "low": 3}

if TYPE_CHECKING:
    AgentKind = str
else:
    AgentKind = Literal[*KINDS]


class Section(Value):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    # The key that a lone value stands for: `progress: ./count.sh` is `progress: {run: ./count.sh}`.
    short_for: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if value is None or value == "":
            value = {}
        elif isinstance(value, str) and cls.short_for:
            value = {cls.short_for: value}
        return cls.completed(value) if isinstance(value, dict) else value

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """The keys with what they imply."""
        return keys

    @classmethod
    def fields_by_key(cls) -> dict[str, FieldInfo]:
        """As a PRD spells them."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}


class Criterion(Section):
    short_for = "run"

    name: Text = Field(description="What the check is called in output. By default, its command.")
    run: Script = Field(min_length=1, description="A shell command. Exit 0 passes.")
    timeout: Seconds = Field(default=600, gt=0, description="The check fails if it takes longer.")
    junit: OptionalText = Field(default=None, description="Where the command writes a JUnit report.")
    holdout: OptionalText = Field(default=None, description="A folder that only this check can read.")
    repeat: Count = Field(
        default=1, gt=0, le=100, description="To count as passing, it must pass this many times in a row."
    )

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        # The loader names what is left unnamed, once it can see the other criteria.
        return {"name": "", **keys}


Criteria = Annotated[tuple[Criterion, ...], ONE_OR_MANY]


class Budget(Section):
    max_iterations: Count = Field(default=50, gt=0, description="Iterations in the whole run.")
    max_tokens_total: Count = Field(
        default=8_000_000, gt=0, description="Input, cache-write and output tokens in the whole run."
    )
    max_cost_usd: MoneyOrNone = Field(
        default=Decimal(200), ge=0, description="US dollars in the whole run. `null` lifts the cap."
    )
    max_wall_clock_hours: Hours = Field(
        default=12, gt=0, description="Running time, without pauses and halts."
    )
    max_tokens_per_iteration: Count = Field(
        default=200_000, gt=0, description="Ends the iteration and keeps its work."
    )
    max_minutes_per_iteration: Minutes = Field(
        default=30, gt=0, description="Ends the iteration and keeps its work."
    )
    pool: PoolName = Field(default=None, description="A standing budget that many runs share.")


class Progress(Section):
    short_for = "run"

    run: Script = Field(min_length=1, description="A shell command whose last line is a number.")
    direction: Annotated[Literal["down", "up"], ANY_CASE] = Field(
        default="down", description="Which way is better."
    )
    samples: Count = Field(
        default=1, gt=0, le=100, description="The measure is the median of this many runs."
    )
    noise: Noise = Field(
        default=0.0,
        description="A change within this fraction is neither better nor worse. `auto` measures the noise.",
    )
    timeout: Seconds = Field(default=600, gt=0, description="The time that one sample may take.")

    @property
    def is_noisy(self) -> bool:
        return self.noise != 0

    def is_target(self, criterion: Criterion) -> bool:
        """A check that runs a noisy measure's command, and so passes or fails partly by luck."""
        return self.is_noisy and self.run.strip() in criterion.run


class Stagnation(Section):
    short_for = "iterations"

    iterations: Count = Field(default=3, gt=0, description="Iterations in a row without progress.")


class Drift(Section):
    tolerance: Fraction = Field(default=0.1, ge=0, description="How far below the best, as a fraction of it.")
    patience: Count = Field(default=2, gt=0, description="Iterations in a row past the tolerance.")


class Prices(Section):
    input: Money = Field(ge=0, description="US dollars per million input tokens.")
    output: Money = Field(ge=0, description="US dollars per million output tokens.")
    cache_write: MoneyOrNone = Field(default=None, ge=0, description="The same for tokens written to cache.")
    cache_read: MoneyOrNone = Field(default=None, ge=0, description="The same for tokens read from cache.")


class McpServer(Section):
    short_for = "command"

    command: OptionalScript = Field(
        default=None, description="The shell command of a local server. It runs in the sandbox."
    )
    args: Arguments = Field(default=(), description="Further arguments for it.")
    url: OptionalText = Field(default=None, description="The address of a remote server.")
    key_env: OptionalText = Field(default=None, description="The name of the variable that holds its key.")
    key_header: Text = Field(
        default="Authorization", description="The header for the key. The default one says `Bearer` first."
    )
    tools: Texts = Field(default=(), description="The tools to offer. By default, all.")
    timeout: Seconds = Field(default=120, gt=0, description="The time that its start, or one call, may take.")

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if str(keys.get("command")).lower().startswith(("http://", "https://")):
            return {"url": keys["command"], **keys, "command": None}
        return keys


class Agent(Section):
    short_for = "kind"

    kind: Annotated[AgentKind, ANY_CASE] = Field(
        default="anthropic", description="The built-in agent, an agent program, or any command."
    )
    model: OptionalText = Field(default=None, description="By default, the newest Sonnet with a known price.")
    auth: Annotated[Literal["key", "login"], ANY_CASE] = Field(
        default="key", description="`login` uses the agent program's own subscription, unmetered."
    )
    command: OptionalScript = Field(
        default=None, description="What starts an `acp` agent, or a `command` agent, which is the default."
    )
    args: Arguments = Field(default=(), description="Further arguments for Claude Code or Codex.")
    prices: Annotated[Prices | None, EMPTY_IS_NONE] = Field(
        default=None, description="For a model that has no known price."
    )
    provider: Annotated[Literal["bedrock", "vertex"] | None, ANY_CASE, EMPTY_IS_NONE] = Field(
        default=None, description="The cloud that serves Claude. By default, Anthropic itself."
    )
    base_url: OptionalText = Field(default=None, description="Another server that speaks the provider's API.")
    key_env: OptionalText = Field(
        default=None, description="The name of the variable that holds this agent's API key."
    )
    retries: Count = Field(default=6, ge=0, description="Further attempts at a model call that failed.")
    patience: Seconds = Field(
        default=3600, ge=0, description="How long an outage is waited out. None if `retries` is set."
    )
    context_tokens: Count = Field(default=200_000, gt=0, description="The size of the model's context.")
    thinking: Switch = Field(default=True, description="Whether the built-in agent asks for thinking.")
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"] | None, ANY_CASE, EMPTY_IS_NONE] = (
        Field(default=None, description="How hard the model thinks. By default, as its provider sees fit.")
    )
    silence: Seconds = Field(default=900, gt=0, description="A call that sends nothing for so long has hung.")
    cache: Annotated[Literal["auto", "short", "long"], ANY_CASE] = Field(
        default="auto",
        description="How long Claude keeps a conversation. `auto` is long if commands are slow.",
    )
    api: Annotated[Literal["chat", "responses"] | None, ANY_CASE, EMPTY_IS_NONE] = Field(
        default=None, description="For `kind: openai`. By default, `responses` for OpenAI's own models."
    )
    mcp: Annotated[dict[str, McpServer], BeforeValidator(lambda servers: servers or {})] = Field(
        default={}, description="MCP servers, by name, whose tools the built-in agent gets."
    )

    def __hash__(self) -> int:
        return hash((self.kind, self.model, self.command))

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if "retries" in keys:
            keys = {"patience": 0, **keys}
        return {"kind": "command", **keys} if keys.get("command") else keys

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]


OptionalAgent = Annotated[Agent | None, EMPTY_IS_NONE]


def _attempts(value: Any) -> Any:
    """Each form is validated apart, so that a mistake in one is not also reported as not being the other."""
    if not isinstance(value, list | tuple):
        return TypeAdapter(Annotated[Count, Field(gt=0, le=MAX_ATTEMPTS)]).validate_python(value)
    if not 0 < len(value) <= MAX_ATTEMPTS:
        raise ValueError(f"list from 1 to {MAX_ATTEMPTS} agents, one for each try")
    return TypeAdapter(tuple[Agent, ...]).validate_python(value)


Attempts = Annotated[int | tuple[Agent, ...], BeforeValidator(_attempts)]
OptionalAttempts = Annotated[Attempts | None, EMPTY_IS_NONE]


class Rung(Agent):
    attempts: OptionalAttempts = Field(
        default=None, description="Tries at each iteration, from this rung up."
    )
    same_agent: Switch = Field(
        default=False, description="It keeps the agent of the rung below. So does one with only `attempts`."
    )

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"same_agent": True, **keys} if keys.keys() == {"attempts"} else super().completed(keys)

    @property
    def agent(self) -> Agent | None:
        keys = {name: getattr(self, name) for name in Agent.model_fields}
        return None if self.same_agent else Agent.model_construct(**keys)


class Escalation(Section):
    on_repeated_failure: OptionalText = Field(
        default=None, description="Prose for the agent. It sets no limit."
    )
    human_contact: OptionalText = Field(default=None, description="Shown in alerts and the report.")
    agents: Annotated[tuple[Rung, ...], ONE_OR_MANY] = Field(
        default=(), description="Agents to move up to, in order, before the run halts."
    )


class Sandbox(Section):
    short_for = "mode"

    mode: Annotated[Literal["auto", "required", "off"], ANY_CASE] = Field(
        default="auto", description="`auto` warns where there is no bubblewrap; `required` refuses to run."
    )
    network: Hosts = Field(default=False, description="A list of hosts, or `true` for the machine's network.")
    setup_network: Hosts = Field(default=("*",), description="What `setup` may reach as well.")
    read: Texts = Field(default=(), description="Further paths that may be read.")
    write: Texts = Field(default=(), description="Further paths that may be written.")
    env: Texts = Field(default=(), description="Names of variables to pass in.")

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        # Tools that rewrite YAML turn `off` into `false`.
        return {**keys, "mode": "off"} if SWITCHES.get(str(keys.get("mode")).lower()) is False else keys


class Policy(Section):
    allow: Texts = Field(default=(), description="Glob patterns of commands that run without asking.")
    confirm: Texts = Field(default=(), description="Glob patterns of commands that wait for approval.")
    deny: Texts = Field(default=(), description="Glob patterns of commands that never run.")
    confirm_timeout: Seconds = Field(
        default=3600, gt=0, description="A request unanswered so long is denied."
    )


class Review(Section):
    short_for = "agent"

    agent: OptionalAgent = Field(default=None, description="The reviewer. By default, the run's agent.")
    max_rounds: Count = Field(default=2, ge=0, description="How often it can send one task's work back.")
    instructions: OptionalText = Field(default=None, description="What else to look for.")
    of: Annotated[Literal["all", "claimed"], ANY_CASE] = Field(
        default="all", description="`claimed` reviews only the tasks that have no checks."
    )

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        agent = {key: value for key, value in keys.items() if key in Agent.model_fields}
        if not agent or "agent" in keys:
            return keys
        return {"agent": agent} | {key: value for key, value in keys.items() if key not in agent}


class Prompts(Section):
    short_for = "all"

    all: OptionalText = Field(default=None, description="Words to add to every role's prompt.")
    plan: OptionalText = Field(default=None, description="Words for the planner alone.")
    test: OptionalText = Field(default=None, description="Words for the test writer alone.")
    work: OptionalText = Field(default=None, description="Words for the coder alone.")
    review: OptionalText = Field(default=None, description="Words for the reviewer alone.")


def _review_switch(value: Any) -> Any:
    if isinstance(value, str | bool) and (wanted := SWITCHES.get(str(value).lower() or "no")) is not None:
        return {} if wanted else None
    return value


def _plan_switch(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (word := value.strip().lower()) not in (*SWITCHES, "review"):
        raise ValueError(f"{value[:60]!r} is not true, false or review")
    return SWITCHES.get(word, word)


class Task(Section):
    short_for = "title"

    id: Text = Field(
        max_length=100, description="What `depends_on` calls it. By default, made from the title."
    )
    title: Text = Field(min_length=1, description="What to do, in a line.")
    description: Text = Field(default="", description="The details.")
    depends_on: Texts = Field(default=(), description="Ids of the tasks that must be closed first.")
    acceptance_criteria: Criteria = Field(default=(), description="The checks that verify this task.")
    agent: OptionalAgent = Field(default=None, description="An agent for this task alone.")
    attempts: OptionalAttempts = Field(default=None, description="Tries at each iteration of this task.")
    priority: Count | None = Field(default=None, description="Lower goes first. Or `high`, `medium`, `low`.")
    group: OptionalText = Field(default=None, description="A label.")
    stage: Count = Field(default=0, description="A task waits for every task of a lower stage.")
    done: Switch = Field(default=False, description="Closed before the run starts.")

    @classmethod
    def completed(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"id": "", **keys}

    @field_validator("priority", mode="before")
    @classmethod
    def _priority_in_words(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return PRIORITY_WORDS.get(value.lower(), value.lstrip("Pp") or None)


Tasks = Annotated[tuple[Task, ...], ONE_OR_MANY]


class Prd(Section):
    goal: Text = Field(min_length=1, description="What the run is for.")
    acceptance_criteria: Criteria = Field(description="The checks that must all pass.")
    setup: OptionalScript = Field(
        default=None, description="A shell command that prepares each new working copy."
    )
    workdir: InnerPath = Field(default=".", description="The folder where commands run and the agent starts.")
    # pydantic has a method called `copy`.
    copied: Annotated[tuple[InnerPath, ...], ONE_OR_MANY] = Field(
        default=(), alias="copy", description="Ignored files of the checkout that every copy needs."
    )
    budget: Budget = Field(default=Budget(), description="Hard caps.")
    progress: Annotated[Progress | None, EMPTY_IS_NONE] = Field(
        default=None, description="A number that measures the work. By default, the count of what passes."
    )
    stagnation: Stagnation = Field(default=Stagnation(), description="When to halt for lack of progress.")
    drift: Drift = Field(default=Drift(), description="When to halt because things get worse.")
    on_regression: Annotated[Literal["keep", "revert"], ANY_CASE] = Field(
        default="keep", description="What becomes of an iteration that makes the measure worse."
    )
    out_of_scope: Texts = Field(default=(), description="What not to do. Pinned in every prompt.")
    prompts: Prompts = Field(default=Prompts(), description="Words to add to what agents are told.")
    protected: Texts = Field(default=(), description="Gitignore patterns to protect. `!pattern` releases.")
    max_file_size: Size = Field(
        default=50_000_000, gt=0, description="A file that is new, or grows, past this size is held back."
    )
    max_new_files: Count = Field(
        default=1_000, gt=0, description="With more in one iteration, the fullest folders are held back."
    )
    always_deliver: Texts = Field(
        default=(), description="Gitignore patterns of files that may be large, many, or look like keys."
    )
    escalation: Escalation = Field(default=Escalation(), description="What to do when the work is stuck.")
    agent: Agent = Field(default=Agent(), description="Who does the work.")
    attempts: Attempts = Field(
        default=1, description="Independent tries at each iteration, or an agent for each. The best lands."
    )
    sandbox: Sandbox = Field(default=Sandbox(), description="What commands may reach.")
    policy: Policy = Field(
        default=Policy(), description="Rules for tool calls of the built-in agent and ACP agents."
    )
    review: Annotated[Review | None, BeforeValidator(_review_switch)] = Field(
        default=None, description="An agent that changes nothing, and can send work back."
    )
    tasks: Tasks = Field(default=(), description="A task file, or a list of tasks.")
    plan: Annotated[bool | Literal["review"], BeforeValidator(_plan_switch)] = Field(
        default=False,
        description="A planner splits the goal into tasks. With `review`, the plan waits for you.",
    )
    test_first: Switch = Field(
        default=False, description="Each task with no criteria gets failing tests before its work starts."
    )
    allow_failing: Switch = Field(
        default=False, description="Tests that fail at the baseline need not be mended."
    )
    may_fail: Texts = Field(
        default=(), description="Tests that need not pass, by the names that treadle gives their failures."
    )
    needs_handoff: Switch = Field(
        default=True, description="If not, an agent that changes files and ends with no handoff is done."
    )
    memory: Switch = Field(default=False, description="Read, and propose changes to, .treadle/memory.md.")
    parallel: Count = Field(default=1, gt=0, le=64, description="How many tasks are worked on at once.")
    deliver: Annotated[Literal["branch", "pull-request"], ANY_CASE] = Field(
        default="branch", description="`pull-request` also opens one for the branch."
    )

    @field_validator("copied")
    @classmethod
    def _not_everything(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        if "." in paths:
            raise ValueError("name each file, such as .env")
        return paths

    def reviews(self, task: Task | None) -> bool:
        """None is the work on the run's own criteria."""
        is_claimed = task is not None and not task.acceptance_criteria
        return self.review is not None and (self.review.of == "all" or is_claimed)

    @property
    def most_tries(self) -> int:
        """That any iteration can have."""
        every = [
            self.attempts,
            *(t.attempts for t in self.tasks),
            *(r.attempts for r in self.escalation.agents),
        ]
        return max(len(one) if isinstance(one, tuple) else one or 1 for one in every)

    @property
    def workdirs(self) -> list[str]:
        """`workdir`, then each folder around it up to the root, where a workspace may have its tools."""
        return [self.workdir, *map(str, PurePosixPath(self.workdir).parents)]


class LoadedPrd(Section):
    """A PRD with all that it refers to read and resolved. Its JSON is what a run freezes."""

    prd: Prd
    body: str = ""
    path: str
    task_file: str | None = None
    task_tag: str | None = None
    """The one list that was read, where the task file holds several."""
    warnings: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    """The ids of the tasks that joined the plan during the run, and so are in no file."""
    preparation: Preparation = Preparation()
    amended: dict[str, int] = {}
    """The keys that amendments changed and agents are told of, each with the last iteration before that."""
    asks_about_failures: bool = False
    """A person is at the terminal, so the run halts to ask if tests fail at the baseline."""
    bounds_tries: bool = False
    """The PRD sets `parallel`, which then holds for tries too."""

    @property
    def files(self) -> list[Path]:
        """The PRD's own file, then its task file."""
        return [Path(path) for path in (self.path, self.task_file) if path]
