"""The `agora-airflow` command."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="agora-airflow", description="AGORA's plugin for Airflow.")
    doctor = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "doctor", help="check the set-up", description="Check the set-up. Exits with 1 if anything is an error."
    )
    doctor.add_argument("--dags", metavar="FOLDER", help="the DAGs to check (default: [core] dags_folder)")
    options = parser.parse_args(arguments)

    with redirect_stdout(sys.stderr):  # Airflow, and the DAGs, log as they load.
        from agora_airflow.doctor import ERROR, examine

        findings = list(examine(options.dags))
    for finding in findings:
        print(f"{finding.level:<8}{finding.text}")
    return int(any(finding.level == ERROR for finding in findings))


if __name__ == "__main__":
    sys.exit(main())
