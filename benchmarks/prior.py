"""`make prior`: fits the predictor's shipped prior to the public runs, and writes it into the package."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from statistics import median

from agora_predictor import Cluster, History, Prior, Run
from agora_predictor.history.prior import SHIPPED_FILE, family_of
from agora_predictor.models.training import fit_prior
from benchmarks.data import data_folder
from benchmarks.scaling_curves import read_curves, rows, workloads

_FEWEST_SIZES = 4
_CREDIT = (
    "Written by `make prior`. Fitted to runtimes from Scout (Chin-Jung Hsu et al., github.com/oxhead/scout, MIT), "
    "Bell (Ilya Verbitskiy and Lauritz Thamsen, github.com/dos-group/runtime-prediction-experiments, Apache-2.0) and "
    "Giovanni Paolo Gibilisco (github.com/GiovanniPaoloGibilisco/spark-log-processor, Apache-2.0). The CoreMarks are "
    "medians for each vCPU of scores in github.com/vantage-sh/ec2instances.info (Vantage, MIT) and "
    "github.com/Cyclenerd/google-cloud-compute-machine-types (Apache-2.0)."
)


def main() -> None:
    fitted = json.loads(json.dumps(asdict(prior_without())), parse_float=lambda text: round(float(text), 4))
    del fitted["families"]
    SHIPPED_FILE.write_text(json.dumps({"credit": _CREDIT, **fitted}, indent=1) + "\n")
    print(f"Wrote {SHIPPED_FILE}.")


@cache
def prior_without(*jobs: str) -> Prior:
    """The prior as it would be had these jobs never been measured, on any input."""
    data = data_folder()
    return fit_prior([each for job, each in histories(data).items() if job not in jobs], coremarks(data))


@cache
def histories(data: Path) -> dict[str, list[History]]:
    """By job, one for each input that ran on enough sizes to show a curve."""
    by_job = defaultdict(list)
    for key, runs in workloads(read_curves(data)).items():
        if len(runs) >= _FEWEST_SIZES:
            by_job[key.job].append(_undated(runs))
    return dict(by_job)


def _undated(runtimes_s: Mapping[Cluster, Sequence[float]]) -> History:
    """The runs are in no order of time, so `History.of` must not look for trends in them."""
    runs = tuple(Run(cluster, runtime_s) for cluster, repeats in runtimes_s.items() for runtime_s in repeats)
    return History(runs, all_runs=runs)


@cache
def coremarks(data: Path) -> dict[str, float]:
    """A family's median for each vCPU. Types with one vCPU have a whole core, or share one, and are left out."""
    prices, scores = data / "scheduling" / "prices", defaultdict(list)
    for row in rows(prices / "coremark_aws.csv"):
        if int(row["Threads"]) > 1:
            scores[family_of(row["InstanceType"])].append(float(row["CoreMark"]) / int(row["Threads"]))
    for name, _, vcpus, score, *_ in csv.reader((prices / "coremark_gcp.csv").read_text().splitlines(), delimiter=";"):
        if (series := re.match(r"\w+-", name)) and vcpus.strip().isdigit() and int(vcpus) > 1:
            scores[series[0]].append(float(score.replace(",", "")) / int(vcpus))
    return {family: round(median(each)) for family, each in sorted(scores.items())}


if __name__ == "__main__":
    main()
