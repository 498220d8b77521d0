"""Runs the example on an embedded Airflow, with SQLite and no server, and prints what the diagnosis task stored."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import provenance

DAGS = Path(__file__).resolve().parent
PIPELINE = "flight_delays"


def main() -> None:
    home = Path(sys.argv[1] if len(sys.argv) > 1 else DAGS.parent / ".demo" / "airflow").resolve()
    home.mkdir(parents=True, exist_ok=True)
    log, store = home / "demo.log", home / "xray"
    # Settings for the user's own Airflow would point the demo at its database.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "XRAY"))} | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "FLIGHT_DELAYS_FOLDER": str(home / "work"),
        "GX_ANALYTICS_ENABLED": "false",
    }
    started = datetime.now(UTC).timestamp()
    with log.open("w") as output:

        def airflow(doing: str, *arguments: str) -> int:
            print(doing, file=sys.stderr, flush=True)
            command = [sys.executable, "-m", "airflow", *arguments]
            return subprocess.run(command, env=environment, stdout=output, stderr=output, check=False).returncode

        if airflow("Setting up Airflow's database...", "db", "migrate"):
            sys.exit(f"Airflow couldn't set up its database. See {log}")
        failed = airflow(f"Running the DAG {PIPELINE}...", "dags", "test", PIPELINE)

    try:
        report = provenance.load_report(PIPELINE, store=store)
    except provenance.XrayError as error:
        sys.exit(f"{error} See {log}")
    if not report.location or Path(report.location).stat().st_mtime < started:
        sys.exit(f"This run stored no report. See {log}")
    print(f"\nThe run {'failed' if failed else 'succeeded'}, and its task xray_diagnosis logged:\n\n{report}\n")
    print(f"Report: {report.location}\nAirflow's log: {log}")


if __name__ == "__main__":
    main()
