"""Trains the policy network: it first imitates the critical-path rule, and then learns by policy gradient."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from agora_service.learned.network import Network, RmsProp
from agora_service.learned.spear.dags import Use, layered_dag
from agora_service.learned.spear.episodes import Episodes
from agora_service.learned.spear.game import WIDTHS, Game, new_player
from agora_service.learned.spear.solver import Spear
from agora_service.learned.trained import OnProgress, Training
from agora_service.model import Problem, SolverSettings
from agora_service.solve import SOLVERS, Solver, solve
from agora_service.solve.instance import Instance, dependency_order, make_instance
from agora_service.solve.pins import find_pins

_TRAINING_DAGS = 1000
_TASKS = 80
_CAPACITIES = (20, 20, 20, 20, 30, 40)
_WIDEST_LAYERS = (5, 5, 5, 10, 20)
_IMITATION_DAGS = 300
_IMITATION_PLAYS = 2
_IMITATION_RATE = 0.01
_PLAYS = 20
_FIRST_RATE = 0.005
_UNSEEN_DAGS = 10


def train(epochs: int, seed: int, on_progress: OnProgress) -> Training:
    rng = np.random.default_rng(seed)
    network = Network.random(WIDTHS, rng)
    on_progress(0.0, "imitating the critical-path rule")
    dags = _TRAINING_DAGS if epochs else _IMITATION_DAGS
    games = [game_of(_training_dag(seed, number, rng)) for number in range(dags)]
    imitate(network, games[:_IMITATION_DAGS], rng)
    reinforce(network, games, epochs, rng, on_progress)
    on_progress(1.0, "planning unseen DAGs")
    return _tried_on_unseen_dags(Spear.read(Spear(network).to_trained()))


def game_of(problem: Problem) -> Game:
    instance = instance_of(problem)
    return Game.of(instance, np.arange(len(instance.refs)), instance.tables.deadline)


def instance_of(problem: Problem) -> Instance:
    """For a problem whose tasks have one option each, and have not started."""
    refs = dependency_order(problem)
    menus = {ref: problem.tasks[ref].options for ref in refs}
    return make_instance(problem, find_pins(problem, refs), refs, menus)


def imitate(network: Network, games: list[Game], rng: np.random.Generator) -> None:
    """The network plays, so that it is corrected in the positions to which its own mistakes lead."""
    optimiser = RmsProp(network, _IMITATION_RATE)
    for game in games:
        optimiser.descend(_played(game, network, _IMITATION_PLAYS, rng).imitation_gradient(network))


def reinforce(
    network: Network, games: list[Game], epochs: int, rng: np.random.Generator, on_progress: OnProgress
) -> None:
    """One step for each game in each epoch, at a rate that falls to nothing."""
    optimiser = RmsProp(network, _FIRST_RATE)
    for epoch in range(epochs):
        optimiser.rate, makespans = _FIRST_RATE * (1 - epoch / epochs), []
        for number in rng.permutation(len(games)).tolist():
            episodes = _played(games[number], network, _PLAYS, rng)
            optimiser.descend(episodes.policy_gradient(network))
            makespans.append(episodes.makespans.mean())
        on_progress((epoch + 1) / epochs, f"epoch {epoch + 1} of {epochs}, mean makespan {fmean(makespans):.1f}")


def _training_dag(seed: int, number: int, rng: np.random.Generator) -> Problem:
    """Some are wider than the paper's, or have more room, so that the network is of use on other shapes."""
    widest, capacity = int(rng.choice(_WIDEST_LAYERS)), int(rng.choice(_CAPACITIES))
    return layered_dag(Use.TRAINING, seed, number, tasks=_TASKS, widest=widest, capacity=capacity)


def _played(game: Game, network: Network, plays: int, rng: np.random.Generator) -> Episodes:
    return Episodes.played(game, new_player(network, int(rng.integers(2**63))), plays)


def _tried_on_unseen_dags(spear: Spear) -> Training:
    settings = SolverSettings(time_limit_s=3600, work_limit=3600)
    problems = [replace(layered_dag(Use.TESTING, number), solver=settings) for number in range(_UNSEEN_DAGS)]

    def mean_makespan_s(solver: Solver) -> float:
        return fmean(solve(problem, solver).totals.makespan_s for problem in problems)

    games, player = map(game_of, problems), new_player(spear.network, 0)
    means_s = {
        "spear": mean_makespan_s(spear),
        "network_alone": fmean(Episodes.played(game, player, _PLAYS).makespans.mean() for game in games),
        "critical_path": mean_makespan_s(SOLVERS["critical-path"]),
    }
    summary = (
        f"Mean makespan on {_UNSEEN_DAGS} unseen DAGs of 100 tasks: {means_s['spear']:.1f} s by Spear, "
        f"{means_s['network_alone']:.1f} s by its network alone, {means_s['critical_path']:.1f} s by critical path."
    )
    return Training(spear.to_trained(), {"unseen_dags": _UNSEEN_DAGS, "mean_makespan_s": means_s}, summary)
