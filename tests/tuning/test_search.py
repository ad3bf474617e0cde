import math
from dataclasses import replace

import pytest

from agora_service.tuning.search import Searcher, Terms
from tests.support.searching import FIRST_NIGHT, history, night, offered, size

NO_LIMIT = Terms(math.inf, confidence=0.98, trial_confidence=0.98)
CHEAPER = size("cheaper", 9)
LONG_SHOT = size("long shot", 11, doubt=1.25)
"""It is expected to cost a tenth more than as written, and may cost 13.75."""
PROVEN = {"own": 1, "cheaper": 3}


def search(options, runs=None, terms=NO_LIMIT, has_turn=True):
    return Searcher(options, runs or history(night()), terms).result(has_turn=has_turn)


def counted(found, option):
    return option.cost + found.surcharges.get(option.name, 0)


def test_a_size_that_may_be_better_is_a_trial_that_a_plan_prefers():
    found = search(offered(CHEAPER, size("dear", 30)))
    assert (found.best, found.known, found.is_settled, found.most_telling) == ("own", {"own"}, False, "cheaper")
    assert list(found.trials) == ["cheaper"]
    assert found.trials["cheaper"].reason == "The chance is 70% that 'cheaper' is cheaper than 'own', the best so far."
    assert counted(found, CHEAPER) < 9


def test_without_its_turn_an_untried_size_counts_at_the_top_of_its_interval():
    found = search(offered(CHEAPER), has_turn=False)
    assert (found.trials, found.is_settled) == ({}, False)
    assert found.surcharges == pytest.approx({"cheaper": 9 * 0.3})


def test_it_settles_on_the_best_known_when_nothing_else_promises_enough():
    found = search(offered(CHEAPER, size("dear", 30), tried=PROVEN))
    assert (found.best, found.is_settled, found.trials, found.most_telling) == ("cheaper", True, {}, None)
    assert found.outlook == "It has settled on 'cheaper': no other size promises enough to pay for a trial."


def test_only_the_eight_most_promising_are_offered_in_order():
    found = search(offered(*(size(f"s{number}", 9 - number / 10) for number in range(10))))
    assert list(found.trials) == [f"s{number}" for number in range(9, 1, -1)]


@pytest.mark.parametrize(("days_apart", "is_tried"), [(1, True), (90, False)])
def test_a_trial_must_pay_for_itself_over_the_runs_to_come(days_apart, is_tried):
    assert bool(search(offered(LONG_SHOT), history(night(), night(), days_apart=days_apart)).trials) is is_tried


@pytest.mark.parametrize(("nights", "is_tried"), [(10, False), (400, True)])
def test_a_task_that_has_run_for_long_tries_for_smaller_gains(nights, is_tried):
    assert bool(search(offered(size("slim chance", 12, doubt=1.15)), history(*[night()] * nights)).trials) is is_tried


def test_an_interval_that_is_all_scatter_leaves_nothing_to_learn():
    assert search(offered(LONG_SHOT, scatter=0.01)).trials
    assert search(offered(LONG_SHOT, scatter=0.2)).is_settled


def test_time_counts_where_the_goal_gives_it_a_price():
    options = offered(size("fast", 14, 500, doubt=1.1))
    assert not search(options).trials
    assert "'fast' is better" in search(options, terms=replace(NO_LIMIT, cost_per_s=0.02)).trials["fast"].reason


def after_a_loss(later_nights, **fields):
    runs = history(night(), night("lost", 10, failed=True, trial=True), *[night()] * later_nights)
    return search(offered(LONG_SHOT, **fields), runs)


def test_a_loss_stops_trials_until_the_stake_has_grown_back():
    """After n runs the stake is 4 + 0.8 n. It must cover the 10 that were lost and the 3.75 that may be."""
    stopped = after_a_loss(10)
    assert (stopped.is_settled, stopped.trials) == (True, {})
    assert stopped.outlook.endswith("could lose more than its trials may.")
    assert after_a_loss(11).trials


def test_a_change_of_the_job_wipes_out_earlier_losses():
    assert after_a_loss(2, changed_at=FIRST_NIGHT.replace(day=3)).trials


@pytest.mark.parametrize(("nights_since", "is_tried"), [(90, False), (91, True)])
def test_the_stake_has_a_top_but_losses_are_forgotten_after_ninety_days(nights_since, is_tried):
    runs = history(night("lost", 18, failed=True), *[night()] * nights_since)
    assert bool(search(offered(LONG_SHOT), runs).trials) is is_tried


@pytest.mark.parametrize(("cost", "is_tried"), [(7, False), (5, True)])
def test_half_of_what_was_saved_is_at_stake_too(cost, is_tried):
    """Two runs give a stake of 5.6, and the trial may lose 7.6."""
    runs = history(night(), night("gone", cost))
    assert bool(search(offered(size("wild", 11, doubt=1.6)), runs).trials) is is_tried


def test_with_no_retry_it_moves_only_to_what_pays_at_once_and_cannot_fail():
    lean, runs = size("lean", 5), history(night(last_try=True))
    found = search(offered(CHEAPER, LONG_SHOT, lean, risky=frozenset({"lean"})), runs)
    assert (found.trials, found.risky) == ({}, {"lean"})
    assert 9 < counted(found, CHEAPER) < 10
    assert [counted(found, each) for each in (LONG_SHOT, lean)] == pytest.approx([13.75, 6.5])
    assert "Give it retries" in search(offered(LONG_SHOT), runs).outlook


def test_a_retry_that_was_the_last_does_not_mean_that_it_has_none():
    assert search(offered(CHEAPER), history(night(failed=True), night(try_number=2, last_try=True))).trials


def test_a_risky_size_pays_for_its_chance_of_failing_and_is_not_for_a_last_try():
    lean = size("lean", 9)
    found = search(offered(lean, CHEAPER, risky=frozenset({"lean"})))
    assert counted(found, lean) - counted(found, CHEAPER) == pytest.approx(0.04 * 10)
    assert {name: trial.on_last_try for name, trial in found.trials.items()} == {
        "cheaper": "cheaper",
        "lean": "cheaper",
    }


def test_a_size_that_has_worked_is_no_longer_risky():
    assert not search(offered(CHEAPER, risky=frozenset({"cheaper"}), tried=PROVEN)).risky


def test_a_size_that_could_be_late_is_tried_only_at_a_lower_confidence():
    """It ends within 1,300 s nine times in ten."""
    options, terms = offered(size("cheap", 6)), replace(NO_LIMIT, allowance_s=1300)
    assert search(options, terms=terms).outlook.endswith("could make its run late.")
    bolder = Searcher(options, history(night()), replace(terms, trial_confidence=0.8))
    assert list(bolder.result(has_turn=True).trials) == ["cheap"]
    assert bolder.confidence_needed == pytest.approx(0.885, abs=0.0051)
    assert Searcher(options, history(night()), replace(terms, allowance_s=2000)).confidence_needed == 0.98


@pytest.mark.parametrize(("allowance_s", "best"), [(3000, "slow"), (1100, "own"), (100, "fast")])
def test_the_best_is_the_cheapest_in_time_or_else_the_fastest(allowance_s, best):
    options = offered(size("slow", 5, 1500), size("fast", 20, 500), tried={"slow": 1, "fast": 1})
    assert search(options, terms=replace(NO_LIMIT, allowance_s=allowance_s)).best == best


def is_control(found):
    return "one run as written" in found.outlook and not found.is_settled


def test_after_a_change_it_runs_once_as_written():
    changed, runs = offered(CHEAPER, tried={"cheaper": 2}, changed_at=FIRST_NIGHT), [night(), night("cheaper", 9)]
    found = search(changed, history(*runs))
    assert is_control(found)
    assert counted(found, changed.today) < counted(found, CHEAPER)
    assert not search(changed, history(*runs), has_turn=False).surcharges
    assert search(changed, history(*runs, night())).is_settled
    assert not is_control(search(changed, history(*runs), replace(NO_LIMIT, allowance_s=900)))


@pytest.mark.parametrize(("resized", "instances", "is_due"), [(59, 1, False), (60, 1, True), (60, 2, False)])
def test_every_sixty_runs_one_is_as_written(resized, instances, is_due):
    runs = history(night(), *[night("cheaper", 9)] * resized)
    assert is_control(search(offered(CHEAPER, tried=PROVEN), runs, replace(NO_LIMIT, instances=instances))) is is_due


@pytest.mark.parametrize(("before", "runtime_s", "is_due"), [(7, 1500, True), (6, 1500, False), (7, 1400, False)])
def test_a_surprising_trial_late_in_a_search_calls_for_a_run_as_written(before, runtime_s, is_due):
    trial = night("other", 9, runtime_s, trial=True, low_s=900, high_s=1100)
    runs = history(night(), *[night("cheaper", 9)] * before, trial)
    assert is_control(search(offered(CHEAPER, tried=PROVEN), runs)) is is_due


@pytest.mark.filterwarnings("error")
def test_sizes_that_cost_nothing_leave_nothing_to_search_for():
    options = offered(CHEAPER)
    assert search(replace(options, options=tuple(replace(o, cost=0.0) for o in options.options))).is_settled


@pytest.mark.parametrize(
    ("memory_gb", "keeps_usual_end", "is_tried"), [(32, True, False), (64, True, True), (32, False, True)]
)
def test_the_tag_alone_tries_no_more_of_the_same_at_a_loss(memory_gb, keeps_usual_end, is_tried):
    options = offered(replace(LONG_SHOT, demand={"vcpus": 8, "memory_gb": memory_gb}))
    own = replace(options.today, demand={"vcpus": 4, "memory_gb": 16})
    options = replace(options, options=tuple(own if each.name == own.name else each for each in options.options))
    assert bool(search(options, terms=replace(NO_LIMIT, keeps_usual_end=keeps_usual_end)).trials) is is_tried
