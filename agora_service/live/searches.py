"""Shares a run's slack among its tasks' searches, and gives a few of them their turn for a trial."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from agora_service.dispatch import PreparedRun, length_alone_s
from agora_service.history.records import StoredRun
from agora_service.live.submission import Submission
from agora_service.model import longest_chains_s
from agora_service.model.goals import LEAST_WEIGHT
from agora_service.tuning.options import LiveTaskOptions
from agora_service.tuning.search import Searcher, Terms

_FEWEST_TURNS = 2
_TASKS_FOR_A_TURN = 4
# With less slack than this share of its runtime, a task is taken to be on the critical path.
_CRITICAL_SLACK = 0.25
# A settled run seldom needs any of the risk that its confidence allows, so one with trials may take that of several.
_RUNS_OF_RISK = 10
_LEAST_TRIAL_CONFIDENCE = 0.8


def with_searches(
    prepared: PreparedRun,
    offered: Mapping[str, LiveTaskOptions],
    runs: Mapping[str, Sequence[StoredRun]],
    submission: Submission,
    now_s: float,
    capacity: Mapping[str, float],
) -> PreparedRun:
    """Give a `SizeSearch` to each task whose options are learnt."""
    paths = _Paths(prepared, offered, now_s, length_alone_s(prepared, capacity))
    trial_confidence = _trial_confidence(prepared, runs.values(), paths.limit_s)
    searchers = {
        task_id: Searcher(its, runs[task_id], paths.terms_of(task_id, trial_confidence))
        for task_id, its in offered.items()
        if its.is_learnt and len(its.options) > 1 and not prepared.traits[task_id].saved_option
    }
    controls = {task_id: prepared.traits[task_id].control for task_id in searchers}
    free = {task_id: searcher for task_id, searcher in searchers.items() if not controls[task_id].fixes_size}
    turns = _turns(free, runs, paths, submission.run_id) if submission.may_make_trials else []
    # A step that is only advised takes no turn from a task that can make it.
    advised = [task_id for task_id in searchers if controls[task_id].wants_advice and submission.may_make_trials]
    searches = {task_id: its.result(has_turn=task_id in (*turns, *advised)) for task_id, its in searchers.items()}
    needed = min((searchers[task_id].confidence_needed for task_id in turns), default=prepared.confidence)
    return replace(
        prepared,
        traits={task_id: replace(traits, search=searches.get(task_id)) for task_id, traits in prepared.traits.items()},
        trial_confidence=needed if needed < prepared.confidence else None,
    )


class _Paths:
    """The run's chains of tasks as written. Who queues for whom is left to the plan, which has the last word."""

    def __init__(
        self, prepared: PreparedRun, offered: Mapping[str, LiveTaskOptions], now_s: float, queued_length_s: float
    ) -> None:
        self._prepared = prepared
        self._own_s = {task_id: prepared.option(task_id).duration_s for task_id in prepared.tasks}
        self._others_s = self._rest_of_its_chain_s(self._own_s)
        # The time that tuning has won in one task is there for the others' trials.
        self._tuned_others_s = self._rest_of_its_chain_s({task_id: _tuned_s(its) for task_id, its in offered.items()})
        self._length_s = max(self._others_s[task_id] + own_s for task_id, own_s in self._own_s.items())
        # As in the plan, only a deadline asks a run to end sooner than it does as written.
        usual_s = max(self._length_s, queued_length_s)
        end_s = max(prepared.allowed_end_s(now_s + usual_s, usual_s), now_s + usual_s)
        self.limit_s = min(end_s, prepared.deadline_s or end_s) - now_s
        self._cost = sum((prepared.option(task_id).cost or 0.0) * self._count(task_id) for task_id in prepared.tasks)

    def terms_of(self, task_id: str, trial_confidence: float) -> Terms:
        prepared, count = self._prepared, self._count(task_id)
        weight = min(prepared.weight, 1 - LEAST_WEIGHT) if self.is_critical(task_id) else 0.0
        return Terms(
            allowance_s=self.limit_s - self._tuned_others_s[task_id],
            confidence=prepared.confidence,
            trial_confidence=prepared.confidence if self._can_be_given_time(task_id) else trial_confidence,
            keeps_usual_end=prepared.keeps_usual_end,
            cost_per_s=weight / (1 - weight) * self._cost / max(self._length_s, 1.0) / count,
            instances=count,
        )

    def is_critical(self, task_id: str) -> bool:
        own_s = self._own_s[task_id]
        return self._length_s - self._others_s[task_id] - own_s <= _CRITICAL_SLACK * own_s

    def _can_be_given_time(self, task_id: str) -> bool:
        """By the rest of its run. One that only saves buys no speed, so along its critical path there is none."""
        if self._prepared.only_saves and self.is_critical(task_id):
            return False
        return self._own_s[task_id] <= self._length_s / 2

    def _rest_of_its_chain_s(self, durations_s: Mapping[str, float]) -> dict[str, float]:
        before_s = longest_chains_s(self._prepared.upstream, durations_s)
        after_s = longest_chains_s(self._prepared.downstream, durations_s)
        return {task_id: before_s[task_id] + after_s[task_id] for task_id in durations_s}

    def _count(self, task_id: str) -> int:
        return self._prepared.traits_of(task_id).map_count or 1


def _tuned_s(offered: LiveTaskOptions) -> float:
    """What it takes on the fastest tuned option that it has run on at no more cost, or else as written."""
    today = offered.today
    known = (option for option in offered.options if option.name in offered.tuned and option.name in offered.tried)
    return min([today.duration_s, *(each.duration_s for each in known if (each.cost or 0) <= (today.cost or 0))])


def _trial_confidence(prepared: PreparedRun, histories: Iterable[Sequence[StoredRun]], limit_s: float) -> float:
    """Trials take more risk only while resizing has made the DAG late less often than its confidence allows."""
    risk = 1 - prepared.confidence
    if any(length_s > limit_s for length_s in _resized_lengths_s(histories, round(1 / risk))):
        return prepared.confidence
    return min(max(round(1 - _RUNS_OF_RISK * risk, 6), _LEAST_TRIAL_CONFIDENCE), prepared.confidence)


def _resized_lengths_s(histories: Iterable[Sequence[StoredRun]], latest: int) -> list[float]:
    """Of those among the DAG's latest runs that had a resize: from the first try's start to the last one's end."""
    times_s: defaultdict[str, list[float]] = defaultdict(list)
    resized = set()
    for run in chain.from_iterable(histories):
        if run.attempt:
            times_s[run.attempt.dag_run_id] += [run.ended_at.timestamp() - s for s in (run.runtime_s or 0.0, 0.0)]
            resized |= {run.attempt.dag_run_id} if run.attempt.resized else set()
    recent = sorted(times_s, key=lambda run_id: max(times_s[run_id]))[-latest:]
    return [max(times_s[run_id]) - min(times_s[run_id]) for run_id in recent if run_id in resized]


def _turns(
    searchers: Mapping[str, Searcher], runs: Mapping[str, Sequence[StoredRun]], paths: _Paths, run_id: str
) -> list[str]:
    """Those off the critical path come first. But the last turn is for the most to gain, wherever that is."""
    promises = {task_id: searcher.promise for task_id, searcher in searchers.items() if searcher.promise}
    waiting = sorted(promises, key=promises.__getitem__, reverse=True)
    if all(_has_repeated_a_size(runs[task_id]) for task_id in searchers):
        # The last plan had room for no step of theirs. The same tasks would have their turn in vain for ever.
        random.Random(run_id).shuffle(waiting)
    count = max(_FEWEST_TURNS, len(searchers) // _TASKS_FOR_A_TURN)
    return list(dict.fromkeys([*sorted(waiting, key=paths.is_critical)[: count - 1], *waiting]))[:count]


def _has_repeated_a_size(runs: Sequence[StoredRun]) -> bool:
    configs = [run.attempt.config for run in runs if run.attempt and run.attempt.try_number == 1]
    return bool(configs) and configs[-1] in configs[:-1]
