"""Which candidates become options."""

from collections.abc import Collection, Iterator

import numpy as np

from agora_service.sizing.billing import Quotes, quote
from agora_service.sizing.candidates import TODAY, Candidates, Floats, predict
from agora_service.sizing.deployment import Deployment
from agora_service.sizing.layouts import option_name
from agora_service.sizing.pruning import cheapest_of_twins, worth_keeping

_FEW_OFFERS = 16
_LONGEST_COUNT = 9


def without_dearer_twins(deployment: Deployment, candidates: Candidates, keep: Collection[str]) -> Candidates:
    """Most of a price list is the same machine at several prices. Three sizes of each show that, for far less work.

    Asking the predictor, rather than assuming, spares a type that it knows to be faster.
    """
    if len(candidates.offers) <= _FEW_OFFERS:
        return candidates
    offers, first, sizes = np.unique(candidates.offer, return_index=True, return_counts=True)
    samples = candidates.take(np.concatenate([first, first + sizes // 2, first + sizes - 1]))
    quotes = quote(deployment, samples, deployment.job.runtimes_s(predict(deployment, samples)))
    traits = np.array([samples.workers, samples.executors, quotes.duration_s, *_amounts(samples, quotes)])
    kept = offers[cheapest_of_twins(traits.reshape(-1, len(offers)), quotes.cost.reshape(-1, len(offers)))]
    is_kept = np.isin(candidates.offer, kept)
    is_kept[[TODAY, *_rows_named(candidates, keep)]] = True
    return candidates.take(np.flatnonzero(is_kept))


def chosen_rows(candidates: Candidates, quotes: Quotes, keep: Collection[str]) -> dict[str, int]:
    """The row behind each option's name, smallest cluster first."""
    cost = quotes.cost
    worthy = worth_keeping(cost, quotes.duration_s, _amounts(candidates, quotes))
    rows: dict[str, int] = {}
    for row in (TODAY, *worthy.tolist(), *_rows_named(candidates, keep)):
        rows.setdefault(name_of(candidates, row), row)
    vcpus = quotes.demand["vcpus"] + quotes.demand.get("spot_vcpus", 0)
    return dict(sorted(rows.items(), key=lambda named: (vcpus.item(named[1]), cost.item(named[1]))))


def name_of(candidates: Candidates, row: int) -> str:
    offer = candidates.offers[candidates.offer.item(row)]
    return option_name(offer, candidates.workers.item(row), candidates.executors.item(row))


def _amounts(candidates: Candidates, quotes: Quotes) -> list[Floats]:
    # Counted as an amount, so that an untried shape never pushes out one that is known to work.
    is_reshaped = candidates.column([offer.is_reshaped for offer in candidates.offers])
    return [*quotes.demand.values(), *quotes.consumes.values(), is_reshaped]


def _rows_named(candidates: Candidates, names: Collection[str]) -> Iterator[int]:
    if not names:
        return
    # Naming every row would take longer than all the rest, so only those with a named count and type are tried.
    words = {word for name in names for word in name.split()}
    counts = [int(word) for word in words if word.isdecimal() and len(word) <= _LONGEST_COUNT]
    is_named = [not offer.node or words.issuperset(offer.node.name.split()) for offer in candidates.offers]
    for row in np.flatnonzero(np.array(is_named)[candidates.offer] & np.isin(candidates.workers, counts)).tolist():
        if name_of(candidates, row) in names:
            yield row
