"""Plays nights on a real Airflow: one DAG after another, so that no application is slowed by a neighbour."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.spark.cluster import CORES, MEMORY_GB, Application, running_cluster
from benchmarks.spark.held import Held, read_held
from benchmarks.spark.results import AGORA, DYNAMIC, JUDGED_NIGHTS, WRITTEN, DagRun, Night, QueryRun
from tests.support.airflow_runs import ENDED
from tests.support.postgres import running_postgres
from tests.support.site import Site, running_site

DAGS = Path(__file__).with_name("dags")
WORKLOAD: dict[str, dict[str, dict]] = json.loads((DAGS / "workload.json").read_text())

_AGORA_SAYS = re.compile(r"^AGORA: (?!spark\.agora\.key|sent the event log)(.*)", re.MULTILINE)
_UPLOAD_ENDED = re.compile("sent the event log|no event log|was not sent|sends none")
_UPLOAD_WAIT_S = 30


def schedule(nights: int, compared: int) -> list[tuple[str, int]]:
    """Arms and their nights' numbers. The other arms are spread among the judged nights, and take turns to go first."""
    judged = range(1, nights + 1)[-JUDGED_NIGHTS:]
    order = []
    for night in range(1, nights + 1):
        order.append((AGORA, night))
        for turn in range(compared):
            if judged[turn * len(judged) // compared] == night:
                order += [(arm, turn + 1) for arm in ((DYNAMIC, WRITTEN) if turn % 2 else (WRITTEN, DYNAMIC))]
    return order


@dataclass
class Player:
    site: Site
    folder: Path
    event_log_dir: Path
    _counted_logs: set[Path] = field(default_factory=set)

    def warm_up(self) -> None:
        """Airflow's first task is slow, which would count against whatever is measured first."""
        self._trigger("warm_up", "warm-up")
        self.site.airflow.runs.wait_for_task("warm_up", "discount_cost", "success", "warm-up")
        self._new_logs("discount_cost")
        self._take_checksum("discount_cost")

    def play(self, arm: str, number: int, dags: Sequence[str]) -> Night:
        night = Night(arm=arm, number=number, dag_runs=[self._run_dag(dag, arm, number) for dag in dags])
        if arm == AGORA:
            self._wait_for_upload(night.dag_runs[-1], number)
            night.savings = self.site.service.get("/savings").raise_for_status().json()
        return night

    def _trigger(self, dag_id: str, run_id: str) -> None:
        body = {"dag_run_id": run_id, "logical_date": None}
        self.site.airflow.api.post(f"/dags/{dag_id}/dagRuns", json=body).raise_for_status()

    def _run_dag(self, dag: str, arm: str, number: int) -> DagRun:
        runs, dag_id, run_id = self.site.airflow.runs, f"{dag}_{arm}", _run_id(number)
        self._trigger(dag_id, run_id)
        queries = []
        for query, written in WORKLOAD[dag].items():
            run = self._await_query(dag_id, run_id, query, written.get("well_tuned", False))
            print(f"{arm} {number} {_progress(run)}", flush=True)
            queries.append(run)
        state = runs.wait_for_run(dag_id, run_id)
        statement = "SELECT end_date - start_date FROM dag_run WHERE dag_id = %s AND run_id = %s"
        ((took,),) = runs.query(statement, dag_id, run_id)
        return DagRun(dag=dag, state=state, seconds=took.total_seconds(), queries=queries)

    def _await_query(self, dag_id: str, run_id: str, query: str, is_well_tuned: bool) -> QueryRun:
        runs = self.site.airflow.runs
        runs.wait_until(lambda: runs.task_states(dag_id, run_id).get(query) in ENDED)
        statement = "SELECT try_number, duration FROM task_instance WHERE dag_id = %s AND run_id = %s AND task_id = %s"
        ((tries, seconds),) = runs.query(statement, dag_id, run_id, query)
        logs = self._new_logs(query)
        return QueryRun(
            query=query,
            is_well_tuned=is_well_tuned,
            tries=tries,
            settings=_settings(list(logs.values())[-1]) if logs else "no application",
            seconds=seconds or 0,
            core_s=sum(held.core_s for held in logs.values()),
            gb_s=sum(held.gb_s for held in logs.values()),
            checksum=self._take_checksum(query),
            reason=" ".join(_AGORA_SAYS.findall(runs.task_log(dag_id, query, run_id))),
            logs=[log.name for log in logs],
        )

    def _new_logs(self, query: str) -> dict[Path, Held]:
        """Those of its tries, oldest first. The next query may have begun its own."""
        new = {log: read_held(log) for log in sorted(set(self.event_log_dir.glob("eventlog_*")) - self._counted_logs)}
        own = {log: held for log, held in new.items() if held.app_name == query}
        self._counted_logs |= own.keys()
        return own

    def _take_checksum(self, query: str) -> str | None:
        """The rows are removed, so that they cannot pass for those of a later run."""
        file = self.folder / "rows" / f"{query}.tsv"
        rows = file.read_bytes() if file.exists() else b""
        file.unlink(missing_ok=True)
        return hashlib.sha256(rows).hexdigest() if rows else None

    def _wait_for_upload(self, dag_run: DagRun, number: int) -> None:
        """A log is sent after its task has been marked a success."""
        runs, task = self.site.airflow.runs, (f"{dag_run.dag}_{AGORA}", dag_run.queries[-1].query, _run_id(number))
        try:
            runs.wait_until(lambda: _UPLOAD_ENDED.search(runs.task_log(*task)), _UPLOAD_WAIT_S)
        except TimeoutError:
            print(f"{'/'.join(task)} has not sent its event log.", flush=True)


@contextmanager
def running_player(folder: Path, application: Application) -> Iterator[Player]:
    """Every server keeps its files in `folder`. AGORA is told the cluster's capacity, and nothing else."""
    with running_cluster(folder / "spark", application) as cluster, running_postgres(folder) as postgres:
        env = cluster.env | {
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": cluster.master_url}),
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.4",
            "BENCH_DATA": str(application.data),
            "BENCH_JAR": str(application.jar),
            "BENCH_ROWS": str(folder / "rows"),
        }
        with running_site(3, folder, DAGS, postgres, f"vcpus={CORES},memory_gb={MEMORY_GB}", env) as site:
            player = Player(site, folder, cluster.event_log_dir)
            try:
                player.warm_up()
                yield player
            finally:
                shutil.copy(site.service.process.log, folder)
                with redirect_stdout(None):  # As it stops, it prints the end of that log.
                    site.service.stop()


def _run_id(number: int) -> str:
    return f"night-{number}"


def _settings(held: Held) -> str:
    """As the application's own log has them."""
    named = held.properties.get
    size = f"{held.executors} x {named('spark.executor.cores')} core, {named('spark.executor.memory')}"
    adaptive = "" if named("spark.sql.adaptive.enabled") == "true" else ", not adaptive"
    return f"{size}, {named('spark.sql.shuffle.partitions')} partitions{adaptive}"


def _progress(run: QueryRun) -> str:
    figures = f"{run.seconds:.1f} s, {run.core_s:.1f} core-s, {run.gb_s:.1f} GB-s"
    result = f"try {run.tries}, rows {run.checksum[:6] if run.checksum else 'MISSING'}"
    return " | ".join(filter(None, (run.query, run.settings, figures, result, run.reason)))
