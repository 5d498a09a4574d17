"""What a run is asked to do, split by whether it can change the results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

Arm = Literal[
    "none", "prompt", "check-if-present", "require-present", "validator", "guard", "guard-agent"
]

GUARD_ARMS = frozenset({"guard", "guard-agent"})
RECOVERY: dict[str, Literal["auto", "agent"]] = {"guard": "auto", "guard-agent": "agent"}
POLICY_ARMS = GUARD_ARMS | {"check-if-present", "require-present"}
REFERENCE_PREFIX = "reference:"


class Settings(BaseModel):
    """The identity of a run: a folder is resumed only with the same values."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    agent: str | None = None
    model: str | None = None
    command: str | None = None
    arms: tuple[Arm, ...] = Field(default=("none", "guard"), min_length=1)
    tier: Literal["standard", "messy", "silent"] = "standard"
    masks: Literal["all", "deciding"] = "all"
    domains: tuple[str, ...] = ()
    task_ids: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    limit: PositiveInt | None = None
    trials: PositiveInt = 1
    seed: int = 0
    max_steps: PositiveInt = 40
    tool_mode: Literal["native", "json"] = "native"
    max_tokens: PositiveInt | None = None
    temperature: float | None = None
    one_call: bool = False
    validator: str | None = None

    @field_validator("arms", "domains", "task_ids", "kinds", "gaps")
    @classmethod
    def _once_each(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """In a fixed order, so that the same run is recognised however it was typed."""
        arms = get_args(Arm)
        return tuple(sorted(set(names), key=lambda n: (arms.index(n) if n in arms else 0, n)))

    @property
    def scripted(self) -> bool:
        return (self.agent or "").startswith(REFERENCE_PREFIX)

    @property
    def offline(self) -> bool:
        """Whether every model in the run is scripted."""
        return self.scripted and (self.validator or REFERENCE_PREFIX).startswith(REFERENCE_PREFIX)

    @property
    def subject(self) -> str:
        """What was measured, as reports name it."""
        name = self.agent or self.model or self.command or ""
        return f"{name} (scripted)" if self.scripted else name


@dataclass(frozen=True)
class Pace:
    """How a run is carried out. These may differ each time it is resumed."""

    concurrency: int = 4
    retries: int = 3
    backoff: float = 2.0
    timeout: float | None = None
    """Seconds for a model's request, or for a program's rollout. Each has a default."""
    base_url: str | None = None
    policies: Path | None = None
    cache: Path | None = None
