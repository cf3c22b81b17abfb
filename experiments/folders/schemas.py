"""What the commands rely on in the JSON of a run's or a sweep's folder. It may hold more."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Version(BaseModel):
    format_version: int = 0


class Agent(BaseModel):
    project: str | None
    entity: str | None


class Provenance(BaseModel):
    id: str
    wandb_agent: Agent
    sweep: str | None
    working_directory: str
    versions: dict[str, str]


class Line(BaseModel):
    """A line of `metrics.jsonl`. Every other key in it is a metric."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None]

    step: int
    kl_method: str | None = None


class Checkpoint(BaseModel):
    step: int
    seconds: float


class Final(BaseModel):
    status: str
    best_step: float = 0


class Summary(Final):
    by_replica: list[Final] = []


class Trial(BaseModel):
    choice: dict[str, Any]
    valid_log_likelihood: float | None


class Search(BaseModel):
    trials: list[Trial]


class Study(BaseModel):
    study: str
    rows: Any


class Course(BaseModel):
    steps: list[int]
    train_log_likelihood: list[float | None]
    valid_log_likelihood: list[float | None] | None
    method: str
    singular_values: list[list[float]]
    mixing_time: list[float]
    is_mixed: list[bool]


class Job(BaseModel):
    overrides: dict[str, str]
