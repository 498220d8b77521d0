"""Starts Airflow on loopback with the examples, runs each once, and says where to click. Ctrl-C ends it."""

import argparse
import json
import math
import secrets
import signal
import socket
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from local_airflow import DEFAULT_HOME, LocalAirflow

TOUR = {
    "flight_delays": "A check failed. The report names the line and the rows",
    "departure_boards": "No check failed, but some flights leave at 16:75. Mark all such rows of write_boards",
    "feed_orders": "A file came cut short, and the sensor says so. Trigger it without cut_short to see it pass",
}
PARAMS = {"feed_orders": {"cut_short": True}}


class Client:
    def __init__(self, url: str) -> None:
        self.url, self.token = url, ""

    def call(self, method: str, path: str, **body: Any) -> Any:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self.token}"} if self.token else {}
        )
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)


def admin_password(home: Path) -> str:
    """Kept where Airflow's simple auth manager looks for it."""
    passwords = home / "simple_auth_manager_passwords.json.generated"
    if not passwords.exists():
        passwords.touch(mode=0o600)
        passwords.write_text(json.dumps({"admin": secrets.token_hex(6)}))
    return json.loads(passwords.read_text())["admin"]


def serve(airflow: LocalAirflow) -> None:
    print("Setting up Airflow's database...", flush=True)
    if airflow.command("db", "migrate"):
        raise RuntimeError(f"Airflow couldn't set up its database. See {airflow.home / 'commands.log'}")
    password, api = admin_password(airflow.home), Client(airflow.url)
    print("Starting Airflow...", flush=True)
    with airflow.running("api-server", "scheduler", "dag-processor", "triggerer"):
        api.token = airflow.wait_for(
            lambda: api.call("POST", "/auth/token", username="admin", password=password)["access_token"]
        )
        print(f"\nAirflow is at {airflow.url}. Log in as admin, with the password {password}", flush=True)
        print("Running the examples...\n", flush=True)
        runs = {}
        for dag_id in TOUR:
            airflow.wait_for(lambda dag_id=dag_id: api.call("GET", f"/api/v2/dags/{dag_id}"))
            started = api.call("POST", f"/api/v2/dags/{dag_id}/dagRuns", logical_date=None, conf=PARAMS.get(dag_id, {}))
            runs[dag_id] = quote(started["dag_run_id"], safe="")
        for dag_id, run in runs.items():
            path = f"/api/v2/dags/{dag_id}/dagRuns/{run}"
            airflow.wait_for(lambda path=path: api.call("GET", path)["state"] in ("success", "failed"))
            print(f"{dag_id}: {TOUR[dag_id]}.\n    {airflow.url}/dags/{dag_id}/runs/{run}/plugin/xray", flush=True)
        print("\nPress Ctrl-C to stop Airflow.", flush=True)
        airflow.wait_for(lambda: False, math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=DEFAULT_HOME, help="the folder for Airflow's files")
    parser.add_argument("--port", type=int, help="by default 8080, or a free one if that is taken")
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            serve(LocalAirflow(options.home, port=options.port or free_port()))
    except RuntimeError as error:
        sys.exit(str(error))


def free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", 8080))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


if __name__ == "__main__":
    main()
