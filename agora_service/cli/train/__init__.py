"""`agora train`: one command for each learned scheduler."""

import typer

from agora_service.cli.output import reporting_bad_input

train = typer.Typer(no_args_is_help=True, help="Train a learned scheduler. The same seed gives the same model.")
for command in ():
    train.command()(reporting_bad_input(command))
