"""`agora train spear`."""

from typing import Annotated

import typer

from agora_service.cli.output import AsJson
from agora_service.cli.train.training import Out, Seed, run_training

EPOCHS = 16


def spear(
    epochs: Annotated[
        int, typer.Option(metavar="N", min=0, max=10_000, help="Passes of policy gradient. With 0, it only imitates.")
    ] = EPOCHS,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Learn which task to start next, on generated DAGs."""
    from agora_service.learned.spear.training import train

    run_training("spear", lambda on_progress: train(epochs, seed, on_progress), out, as_json=as_json)
