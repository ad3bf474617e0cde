"""Imports Airflow once, which takes seconds, and runs each `airflow` command in a fork. Airflow's Python runs this.

For each line of `[log, *arguments]` as JSON it prints `pid N`. A command's exit code is left in the file `exit-N`.
"""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

# What every command, or every task, would otherwise import for itself.
MODULES = ["airflow.cli.commands.dag_command", "airflow.providers.apache.spark.operators.spark_submit"]
# The triggerer stands still while it imports these, the first time that a trigger asks Airflow something.
AIRFLOW3_MODULES = ["airflow.api_fastapi.execution_api.app", "airflow.api_fastapi.execution_api.routes"]


def import_airflow():
    gc.disable()
    from airflow import __version__
    from airflow.__main__ import main
    from airflow.providers_manager import ProvidersManager
    from sqlalchemy.orm import configure_mappers

    for name in MODULES if __version__.startswith("2.") else MODULES + AIRFLOW3_MODULES:
        import_module(name)
    ProvidersManager().initialize_providers_configuration()
    configure_mappers()
    gc.freeze()
    gc.enable()
    return main


def record_exits(*_):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            Path(f"exit-{ended[0]}").write_text(str(os.waitstatus_to_exitcode(ended[1])))


def become_command(log, *arguments):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    sys.argv = ["airflow", *arguments]


if __name__ == "__main__":
    main = import_airflow()
    signal.signal(signal.SIGCHLD, record_exits)
    for line in sys.stdin:
        if pid := os.fork():
            print(f"pid {pid}", flush=True)
        else:
            become_command(*json.loads(line))
            sys.exit(main())
