"""`agora train`: one command for each learned scheduler."""

import typer

from agora_service.cli.output import reporting_bad_input
from agora_service.cli.train.a2c import a2c
from agora_service.cli.train.bisa import bisa
from agora_service.cli.train.qin2 import qin2
from agora_service.cli.train.spear import spear

train = typer.Typer(no_args_is_help=True, help="Train a learned scheduler. The same seed gives the same model.")
for command in (a2c, bisa, qin2, spear):
    train.command()(reporting_bad_input(command))
