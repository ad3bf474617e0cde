"""Airflow's replies, the same for versions 2 and 3, and what an operator's name tells of its task."""

import ast
import re
from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from agora_predictor import Environment, mask_url
from agora_service.sizing.fields import Timestamp
from agora_service.sizing.platforms import PlatformName
from agora_service.sizing.size import properties_in

_ON_ASSETS = re.compile(r"(?:Partitioned )?(?:Asset|Dataset)(?: or |$)")
_TIMEDELTA = re.compile(r"(?:(?P<days>\d+) days?, )?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d)(?:\.\d+)?")
_UNITS = {"days": "d", "hours": "h", "minutes": "m", "seconds": "s"}
_SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")

Kind = Literal["spark", "empty", "sensor", "trigger", "other"]

_EMPTY = frozenset({"EmptyOperator", "DummyOperator", "ExternalTaskMarker"})
_SENSOR = re.compile(r"Sensor(Async)?$|^@task\.sensor$")
_SPARK = re.compile(
    r"spark|livy|^Emr(AddSteps|Container|CreateJobFlow|ServerlessStartJob)|^Databricks(SubmitRun|RunNow|Notebook|Task)"
    r"|^Dataproc(SubmitJob|CreateBatch|Instantiate)|^GlueJob",
    re.IGNORECASE,
)
_PLATFORMS: dict[str, PlatformName] = {
    "^EmrCreateJobFlow": "emr",
    "^DataprocInstantiate": "dataproc",
    "^Databricks": "databricks",
    "^(EmrAddSteps|DataprocSubmit)": "yarn",
    "^(EmrContainer|SparkKubernetes)": "kubernetes",
    "^(Spark(Submit|Sql|JDBC)|Livy|EmrServerless|DataprocCreateBatch|GlueJob)": "fixed",
}


def _literal(value: object) -> object:
    """Airflow renders some lists and mappings as their Python text."""
    if isinstance(value, str) and value.startswith(("[", "(", "{")):
        try:
            return ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError, RecursionError):
            return None
    return value


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value not in ("", "None") else None


def _texts(value: object) -> list[str]:
    listed = _literal(value)
    return [item for item in listed if isinstance(item, str)] if isinstance(listed, list | tuple) else []


def _conf(value: object) -> dict[str, str]:
    conf = _literal(value)
    return {str(key): str(each).strip() for key, each in conf.items()} if isinstance(conf, dict) else {}


def _manager_in(value: object) -> str | None:
    return Environment.from_properties(_conf(value)).cluster_manager


def _waits_by(value: object) -> bool:
    """A driver in client mode is the submit's own process."""
    conf = _conf(value)
    switches = (conf.get(f"spark.{name}.waitAppCompletion", "") for name in ("yarn.submit", "kubernetes.submission"))
    return conf.get("spark.submit.deployMode") == "client" or "false" not in map(str.lower, switches)


def _agora_params(params: object) -> object:
    own = params.get("agora") if isinstance(params, dict) else None
    value = own.get("value", own) if isinstance(own, dict) else None
    return value if isinstance(value, dict) else {}


_Text = Annotated[str | None, BeforeValidator(_text)]
_AgoraParams = Annotated[dict[str, Any], BeforeValidator(_agora_params)]


class Reply(BaseModel):
    """A reply, or one item of a list."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, fields: object) -> object:
        return {key: each for key, each in fields.items() if each is not None} if isinstance(fields, dict) else fields

    @property
    def identity(self) -> Hashable:
        """What tells it from the other rows of its list."""
        return repr(self)


class ApiDag(Reply):
    """The list of DAGs gives only some of these fields; a DAG's details give all."""

    dag_id: str
    is_paused: bool = False
    tags: tuple[str, ...] = ()
    timetable: Any = Field(default=None, validation_alias=AliasChoices("timetable_summary", "schedule_interval"))
    timezone: str = "UTC"
    """The installation's default, and not the DAG's own."""
    max_active_runs: int | None = None
    max_active_tasks: int | None = None
    end_date: Timestamp | None = None
    next_run: Timestamp | None = Field(
        default=None,
        validation_alias=AliasChoices(
            "next_dagrun_run_after", "next_dagrun_create_after", "next_dagrun_data_interval_end"
        ),
    )
    asset_condition: Any = Field(default=None, validation_alias=AliasChoices("asset_expression", "dataset_expression"))
    params: _AgoraParams = Field(default_factory=dict)

    @field_validator("tags", mode="before")
    @classmethod
    def _names(cls, tags: object) -> object:
        return [tag.get("name") if isinstance(tag, dict) else tag for tag in tags] if isinstance(tags, list) else tags

    @property
    def identity(self) -> Hashable:
        return self.dag_id

    @property
    def is_observed(self) -> bool:
        return "agora:observe" in self.tags

    @property
    def is_managed(self) -> bool:
        """Whether the plugin may hold and resize its tasks."""
        return "agora" in self.tags and not self.is_observed


class ApiTask(Reply):
    task_id: str
    operator: str = Field(
        default="", validation_alias=AliasChoices(AliasPath("class_ref", "class_name"), "operator_name")
    )
    module: _Text = Field(default=None, validation_alias=AliasPath("class_ref", "module_path"))
    operator_name: str = ""
    downstream_task_ids: tuple[str, ...] = ()
    is_mapped: bool = False
    depends_on_past: bool = False
    pool: str | None = None
    pool_slots: int = 1
    params: _AgoraParams = Field(default_factory=dict)


class ApiPool(Reply):
    name: str
    slots: int
    """-1 is no limit."""


class ApiRun(Reply):
    dag_run_id: str
    start_date: Timestamp | None = None

    @property
    def identity(self) -> Hashable:
        return self.dag_run_id


class Rendered(Reply):
    """The rendered fields that name an application, its size or another DAG. The others may hold secrets."""

    name: _Text = None
    application: _Text = None
    conf: Annotated[dict[str, str], BeforeValidator(lambda value: properties_in(_conf(value)))] = Field(
        default_factory=dict
    )
    cluster_manager: Annotated[str | None, BeforeValidator(_manager_in)] = Field(
        default=None, validation_alias=AliasPath("conf")
    )
    waits_for_job: Annotated[bool, BeforeValidator(_waits_by)] = Field(default=True, validation_alias=AliasPath("conf"))
    trigger_dag_id: _Text = None
    wait_for_completion: Annotated[bool, BeforeValidator(lambda value: str(value) == "True")] = False
    external_dag_id: _Text = None
    external_task_id: _Text = None
    external_task_ids: Annotated[tuple[str, ...], BeforeValidator(_texts)] = ()
    external_task_group_id: _Text = None


class TaskTry(Reply):
    """One try of one task instance."""

    task_id: str
    dag_run_id: str
    map_index: int = -1
    try_number: int = 1
    state: str | None = None
    start_date: Timestamp | None = None
    end_date: Timestamp | None = None
    rendered: Annotated[Rendered, BeforeValidator(lambda value: _literal(value) or {})] = Field(
        default=Rendered(), validation_alias="rendered_fields"
    )

    @property
    def identity(self) -> Hashable:
        return self.task_id, self.dag_run_id, self.map_index

    @property
    def window(self) -> tuple[datetime, datetime] | None:
        """Its start and end, if it really ran. One that was marked by hand has no start, or no length."""
        if self.start_date and self.end_date and self.start_date < self.end_date:
            return self.start_date, self.end_date
        return None

    @property
    def duration_s(self) -> float:
        """Unlike Airflow's own figure, this spans a sensor's pauses."""
        return (self.window[1] - self.window[0]).total_seconds() if self.window else 0.0


class Producer(Reply):
    dag_id: str
    task_id: str


class Consumer(Reply):
    dag_id: str


class ApiAsset(Reply):
    """An asset, or on Airflow 2 a dataset."""

    id: int
    uri: str = ""
    producing_tasks: tuple[Producer, ...] = ()
    scheduled_dags: tuple[Consumer, ...] = Field(
        default=(), validation_alias=AliasChoices("scheduled_dags", "consuming_dags")
    )

    @property
    def identity(self) -> Hashable:
        return self.id

    @property
    def label(self) -> str:
        return repr(mask_url(self.uri))


def schedule_in(timetable: object) -> str | None:
    """The part of a timetable that goes by the clock. What has no form in a problem file comes back as it is."""
    if isinstance(timetable, dict):
        if "value" not in timetable:
            return _interval({key: value for key, value in timetable.items() if key != "__type"})
        timetable = timetable["value"]
    text = _ON_ASSETS.sub("", str(timetable), count=1)
    if found := _TIMEDELTA.fullmatch(text):
        return _interval({unit: int(amount or 0) for unit, amount in found.groupdict().items()})
    if text.startswith("relativedelta("):
        return _interval(dict(re.findall(r"(\w+)=\+?([^,)]+)", text)))
    return None if text in ("", "None") else text


def zone_in(timezone: str) -> str:
    """Airflow 2 sends `Timezone('Europe/Berlin')`."""
    found = _QUOTED.search(timezone)
    return found[1] if found else timezone


def kind_of(task: ApiTask) -> Kind:
    """The API does not give a class's bases, so an in-house operator is known only by its name."""
    if task.operator in _EMPTY:
        return "empty"
    if _SENSOR.search(task.operator) or _SENSOR.search(task.operator_name) or ".sensors." in (task.module or ""):
        return "sensor"
    if "TriggerDagRun" in task.operator:
        return "trigger"
    return "spark" if _SPARK.search(task.operator) else "other"


def platform_of(task: ApiTask) -> PlatformName | None:
    """Where a provider's operator runs its job. Most take executors of a cluster that is already there."""
    names = (name for pattern, name in _PLATFORMS.items() if re.search(pattern, task.operator))
    return next(names, None) if kind_of(task) == "spark" else None


def _interval(parts: Mapping[str, object]) -> str:
    given = {unit: str(amount) for unit, amount in parts.items() if amount and unit != "microseconds"}
    if not all(unit in _UNITS and amount.isdecimal() for unit, amount in given.items()):
        return f"relativedelta({', '.join(f'{unit}={amount}' for unit, amount in given.items())})"
    rest_s, text = sum(int(amount) * _SECONDS_IN[unit] for unit, amount in given.items()), ""
    for unit, letter in _UNITS.items():
        amount, rest_s = divmod(rest_s, _SECONDS_IN[unit])
        text += f"{amount}{letter}" if amount else ""
    return text or "0s"
