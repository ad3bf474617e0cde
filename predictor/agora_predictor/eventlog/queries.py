"""What a log's SQL plans say of its shuffle partitions: which stages follow them, and what else they decide.

Plans hold paths and literals, so only these conclusions are kept.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from agora_predictor.eventlog.schema import DriverMetrics, PlanNode, PlanUpdate, QueryStart, RddInfo

_FILE_METRIC = re.compile(rb'"name": ?"(number of files(?: read)?|size of files read)", ?"accumulatorId": ?(\d{1,18})')

# Functions that see a row's partition, or the order in which rows arrive. Windows do so among rows that tie.
_ORDER_DEPENDENT_FUNCTION = re.compile(
    r"rand(n|om|str)?|uniform|uuid|shuffle|monotonically_increasing_id|spark_partition_id|first|last|mode"
    r"|(first|last|any|nth)_value|(max|min)_by|collect_(list|set)|(array_|string_|list)agg|row_number|ntile|lag|lead"
    r"|percentile_approx|approx_(percentile|top_k)|histogram_numeric|scala(aggregator|udaf)"
)
_CALL = re.compile(r"\((\w+)")
# A frame of so many rows, as in a running total. Ranks have one too, but are the same for rows that tie.
_FRAME_OF_ROWS = re.compile(r"RowFrame, (?!unboundedpreceding\$\(\), unboundedfollowing)")
_RANK = re.compile(r"rank\([^()]*\) windowspecdefinition")
# Samples, and operators that hand whole partitions or groups to the job's own code.
_ORDER_DEPENDENT_NODE = re.compile(
    r"Sample|MapPartitions|MapIn|MapGroups|CoGroup|InPandas|Arrow(Aggregate|Window)|ScriptTransform|DeserializeToObject"
    r"|AttachDistributedSequence|StateStore|Streaming"
)
# An aggregate function of the job's own goes by any name, but has its JVM object among its arguments.
_OWN_AGGREGATE = re.compile(r"[\w$]@[0-9a-f]{1,8}[,)]|HiveFunctionWrapper")
_LIMIT = re.compile(r"(Collect|Global|Local)Limit|CollectTail")
_CUT_SHORT = re.compile(r"\.\.\. \d+ more (fields|characters)|Truncated plan of")
_ONLY_COLUMNS = re.compile(r"ReadSchema|Location|Scan|Relation|Append|Overwrite|ErrorIfExists|partitioning\(")

_WRITE = re.compile(r"Insert|Write|AppendData|Overwrite|AsSelect|ReplaceData")
_GATHERS = re.compile(r"Broadcast(Exchange|QueryStage)|Subquery|TakeOrdered|CollectLimit")
_OWN_COUNT = re.compile(r"SinglePartition|REPARTITION_(BY|WITH)_NUM|RoundRobinPartitioning\(\d+\)(?!, REBALANCE)")
_PARTITION_COUNT = re.compile(r"(\d{1,10})\)(?:,|$)")

_PLAN_DECODER = msgspec.json.Decoder(PlanNode)


@dataclass(frozen=True, slots=True)
class _Query:
    """The defaults are for one whose plan is not known."""

    partition_counts: frozenset[int] = frozenset()
    """Of its shuffles that leave the count to Spark."""
    writes: bool = False
    decides_files: bool = False
    writes_an_rdd: bool = False
    """As from a checkpoint, whose partitions an earlier query decided."""
    depends_on_partitioning: bool = True


@dataclass(frozen=True, slots=True)
class StageSource:
    """Where a stage takes its rows from, by its RDDs."""

    shuffles: tuple[int | None, ...] = ()
    """The partitions of each SQL shuffle that it reads; None where adaptive execution regrouped them."""
    coalesced: bool = False
    leaves_sql: bool = False
    """Whether it hands a query's rows to RDD code."""

    @classmethod
    def of(cls, rdds: Sequence[RddInfo]) -> "StageSource":
        names = {rdd.name for rdd in rdds}
        reads = (rdd for rdd in rdds if rdd.name == "ShuffledRowRDD")
        shuffles = tuple(None if "ShuffleRead" in (rdd.scope or "") else rdd.number_of_partitions for rdd in reads)
        return cls(shuffles, "CoalescedRDD" in names, "SQLExecutionRDD" in names)


class QueryTracker:
    def __init__(self) -> None:
        self._queries: dict[int | None, _Query] = {}
        self._file_counts: set[int] = set()
        self._file_sizes: set[int] = set()
        self._metrics: dict[int, int] = {}

    def start(self, event: QueryStart) -> None:
        self.update(event)
        try:
            plan = _PLAN_DECODER.decode(event.spark_plan_info)
            self._queries[event.execution_id] = _query_of(plan, event.physical_plan_description)
        except (msgspec.DecodeError, RecursionError):
            self._queries[event.execution_id] = _Query()

    def update(self, event: PlanUpdate) -> None:
        """Adaptive execution plans scans again, with new metrics."""
        for name, accumulator in _FILE_METRIC.findall(event.spark_plan_info):
            (self._file_sizes if name.startswith(b"size") else self._file_counts).add(int(accumulator))

    def note_metrics(self, event: DriverMetrics) -> None:
        self._metrics.update(event.accum_updates)

    @property
    def files_read(self) -> int | None:
        return self._total(self._file_counts)

    @property
    def file_bytes_read(self) -> int | None:
        return self._total(self._file_sizes)

    def follows(self, query_id: int | None, source: StageSource, partitions: int) -> bool:
        """Whether a stage's tasks come from the application's `partitions`."""
        is_planned = partitions in self._queries.get(query_id, _Query()).partition_counts
        return is_planned and not source.coalesced and any(count in (None, partitions) for count in source.shuffles)

    def decide_files(self, writing_stages: Iterable[tuple[int | None, StageSource]]) -> bool:
        """A stage that wrote after a shuffle counts unless its plan shows where the number of its tasks came from."""
        queries = self._queries.values()
        shuffles = any(query.partition_counts for query in queries)
        return any(query.decides_files or (query.writes_an_rdd and shuffles) for query in queries) or any(
            source.shuffles and not self._queries.get(query_id, _Query()).writes for query_id, source in writing_stages
        )

    def depend_on_partitioning(self, stages: Iterable[tuple[int | None, StageSource]]) -> bool:
        """RDD code cannot be seen into, so it counts where it is all there is, or gets a query's rows."""
        if not self._queries or any(query.depends_on_partitioning for query in self._queries.values()):
            return True
        return any(
            source.leaves_sql or (query_id not in self._queries and (source.shuffles or query_id is not None))
            for query_id, source in stages
        )

    def _total(self, accumulators: set[int]) -> int | None:
        values = [self._metrics[each] for each in accumulators if each in self._metrics]
        return sum(values) if values else None


def _query_of(plan: PlanNode, description: str) -> _Query:
    nodes = list(_walk(plan))
    writes = [node for node in nodes if _WRITE.search(_operator(node)) and node.children]
    to_files = [] if any("NoopWrite" in node.simple_string for node in writes) else writes
    sources = [source for node in to_files for source in _partition_sources(node)]
    return _Query(
        partition_counts=frozenset(_partition_count(node) for node in nodes if _is_sized_by_spark(node)),
        writes=bool(writes),
        decides_files=any(map(_is_sized_by_spark, sources)),
        writes_an_rdd=any("ExistingRDD" in source.node_name for source in sources),
        depends_on_partitioning=any(map(_sees_partitions, nodes)) or _has_order_dependent_call(description, nodes),
    )


def _walk(plan: PlanNode) -> Iterator[PlanNode]:
    pending = [plan]
    while pending:
        yield (node := pending.pop())
        pending += node.children


def _partition_sources(plan: PlanNode) -> Iterator[PlanNode]:
    """The shuffles and scans that decide how many partitions come out of a plan."""
    pending = [plan]
    while pending:
        node = pending.pop()
        if _GATHERS.search(_operator(node)) or node.simple_string == "Coalesce 1":
            continue
        if _is_shuffle(node) or not node.children:
            yield node
        else:
            pending += node.children


def _operator(node: PlanNode) -> str:
    """A scan's name goes on with that of its table, which may be anything."""
    return "Scan" if "Scan " in node.node_name else node.node_name


def _is_shuffle(node: PlanNode) -> bool:
    name = _operator(node)
    return "Exchange" in name and "Broadcast" not in name and "Reused" not in name


def _is_sized_by_spark(node: PlanNode) -> bool:
    return _is_shuffle(node) and not _OWN_COUNT.search(node.simple_string)


def _partition_count(shuffle: PlanNode) -> int:
    return int(counts[-1]) if (counts := _PARTITION_COUNT.findall(shuffle.simple_string)) else 0


def _sees_partitions(node: PlanNode) -> bool:
    if _LIMIT.search(_operator(node)):  # Of whichever rows come first: a limit after a sort is another operator.
        return any(map(_is_sized_by_spark, _walk(node)))
    if _operator(node) == "Window":
        return len(_FRAME_OF_ROWS.findall(node.simple_string)) > len(_RANK.findall(node.simple_string))
    if "Aggregate" in _operator(node) and _OWN_AGGREGATE.search(node.simple_string):
        return True
    return bool(_ORDER_DEPENDENT_NODE.search(_operator(node)))


def _has_order_dependent_call(description: str, nodes: Iterable[PlanNode]) -> bool:
    """Only the description has an aggregate's results. One that is missing or cut short may hide anything."""
    if not description or any(map(_hides_expressions, description.splitlines())):
        return True
    text = "\n".join((description, *(node.simple_string for node in nodes)))
    # Backwards, a call begins with its bracket, which is far quicker to search for.
    called = {name[::-1].lower() for name in set(_CALL.findall(text[::-1]))}
    return any(map(_ORDER_DEPENDENT_FUNCTION.fullmatch, called))


def _hides_expressions(line: str) -> bool:
    cut = _CUT_SHORT.search(line) if " more " in line or "Truncated" in line else None
    return cut is not None and not (cut[1] == "fields" and _ONLY_COLUMNS.search(line))
