"""A replay for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from agora_service.report import tables, wording
from agora_service.report.simulation import BASELINE, SIMULATED, Simulation


def render_simulation(simulation: Simulation) -> RenderableType:
    is_compared = simulation.policy != BASELINE
    table = tables.table(["Simulated"], [BASELINE, *([simulation.policy, "Change"] if is_compared else [])])
    for name, before, after, write in simulation.figures():
        table.add_row(tables.text(name), *tables.compared(before, after, write)[: 3 if is_compared else 1])
    slower = f"{wording.count(simulation.slower_jobs, 'job')} took over 10% longer than under {BASELINE}."
    return Group(
        tables.text(f"Simulated replay of {simulation.source}", "bold"),
        Text(simulation.extent),
        *(tables.text(f"{name}: {value}") for name, value in simulation.set_up()),
        Text(),
        table,
        Text(),
        *([Text(slower)] if simulation.slower_jobs else []),
        *(Text(sentence, "dim") for sentence in (*simulation.assumptions, SIMULATED)),
    )
