"""How well a method predicts the examples of jobs that it was not trained on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from agora_predictor import Predictions, fit_predictor
from agora_predictor.interface import Floats
from agora_service.learned.qin2.examples import Example, Examples, folds_of
from agora_service.learned.qin2.model import Qin2Model
from agora_service.learned.qin2.predictor import Qin2Predictor

Method = Callable[[Example], Predictions]


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Errors are shares of the real runtime. Every job weighs the same."""

    median_error: float
    mean_error: float
    error_90th: float
    coverage: float
    """The share of runs between the predicted 10th and 90th percentiles."""
    mean_error_by_job: Mapping[str, float]

    @classmethod
    def of(cls, examples: Examples, method_for: Callable[[str], Method]) -> Self:
        by_job = {job: np.hstack([_outcomes(e, method_for(job)) for e in own]) for job, own in examples.items()}
        errors, inside = np.hstack(list(by_job.values()))
        rows = np.array([outcomes.shape[1] for outcomes in by_job.values()])
        weights = np.repeat(1 / rows / len(rows), rows)
        median, ninetieth = np.quantile(errors, [0.5, 0.9], weights=weights, method="inverted_cdf").tolist()
        means = {job: float(outcomes[0].mean()) for job, outcomes in by_job.items()}
        return cls(median, float(weights @ errors), ninetieth, float(weights @ inside), means)

    def wins_over(self, other: "Accuracy") -> int:
        """On how many jobs its mean error is the lower."""
        return sum(error < other.mean_error_by_job[job] for job, error in self.mean_error_by_job.items())


def splits_of(examples: Examples) -> Iterator[tuple[list[str], Examples]]:
    """Some jobs to test on, and the examples of all the others."""
    for hidden in folds_of(examples):
        yield hidden, {job: own for job, own in examples.items() if job not in hidden}


def by_model(model: Qin2Model) -> Method:
    return lambda example: Qin2Predictor(example.history, model).predict(example.moves.targets)


def by_default(example: Example) -> Predictions:
    return example.default


def by_vcpus(example: Example) -> Predictions:
    return fit_predictor(example.history, "linear").predict(example.moves.targets)


def _outcomes(example: Example, method: Method) -> Floats:
    guess, real_s = method(example), example.runtime_s
    return np.array([np.abs(guess.runtime_s / real_s - 1), (guess.low_s <= real_s) & (real_s <= guess.high_s)])
