"""`agora train qin2`: test the whole training on each job left out, and then train on all."""

import numpy as np

from agora_service.learned.qin2.accuracy import Accuracy, Method, by_default, by_model, by_vcpus, splits_of
from agora_service.learned.qin2.examples import Examples, Jobs, examples_of
from agora_service.learned.qin2.fitting import fit_model
from agora_service.learned.qin2.model import Qin2Model
from agora_service.learned.trained import OnProgress, Training
from agora_service.model import ProblemError

# One to test on, one to select features on, and one to learn from.
_FEWEST_JOBS = 3
_LABELS = {"qin2": "qin2", "agora": "The default predictor", "linear": "Scaling by vCPUs"}


def train(jobs: Jobs, steps: int, seed: int, on_progress: OnProgress) -> Training:
    on_progress(0.0, "pairing runs")
    examples = examples_of(jobs, np.random.default_rng(seed))
    if len(examples) < _FEWEST_JOBS:
        raise ProblemError(
            f"Training qin2 takes {_FEWEST_JOBS} jobs that each succeeded on two instance types or more, and the "
            f"history has {len(examples)}. Give CSV files with the columns job, instance_type, nodes and runtime_s. "
            "Runs by nodes need a type of the built-in catalogue, and an event log must name its own, as on Databricks."
        )
    splits, unseen = list(splits_of(examples)), dict[str, Method]()
    for done, (hidden, shown) in enumerate(splits):
        on_progress(done / (len(splits) + 1), f"test {done + 1} of {len(splits)}, on jobs that are left out")
        unseen |= dict.fromkeys(hidden, by_model(fit_model(shown, steps, seed)))
    on_progress(len(splits) / (len(splits) + 1), "on every job")
    accuracies = {
        "qin2": Accuracy.of(examples, unseen.__getitem__),
        "agora": Accuracy.of(examples, lambda _: by_default),
        "linear": Accuracy.of(examples, lambda _: by_vcpus),
    }
    return _training(fit_model(examples, steps, seed), examples, accuracies)


def _training(model: Qin2Model, examples: Examples, accuracies: dict[str, Accuracy]) -> Training:
    wins = accuracies["qin2"].wins_over(accuracies["agora"])
    shares = ("median_error", "mean_error", "error_90th", "coverage")
    figures = {
        "jobs": len(examples),
        "families": list(model.scope.families),
        "features": list(model.features),
        "unseen_jobs": {
            name: {share: round(getattr(accuracy, share), 4) for share in shares}
            for name, accuracy in accuracies.items()
        },
        "jobs_better_than_default": wins,
    }
    lines = [
        f"Trained on {len(examples)} jobs, on the families {', '.join(model.scope.families)}.",
        f"Selected features: {', '.join(model.features)}.",
        "From one run to another instance type, for jobs that were left out:",
        *(_in_words(_LABELS[name], accuracy) for name, accuracy in accuracies.items()),
        f"qin2 has a lower mean error than the default predictor on {wins} of the {len(examples)} jobs.",
    ]
    return Training(model.to_trained(), figures, "\n".join(lines))


def _in_words(label: str, accuracy: Accuracy) -> str:
    errors = f"median error {accuracy.median_error:.1%}, mean {accuracy.mean_error:.1%}"
    return f"  {label}: {errors}, {accuracy.coverage:.0%} inside the interval"
