"""Imports Airflow once, which takes seconds, and runs each `airflow` command in a fork. Airflow's Python runs this.

For each line of `[log, *arguments]` as JSON it prints `pid N`. A command's exit code is left in the file `exit-N`.
"""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


def import_airflow():
    gc.disable()
    import airflow.__main__
    import airflow.providers.apache.spark.operators.spark_submit  # Or every task would import it.

    gc.freeze()
    gc.enable()
    return airflow.__main__.main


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
