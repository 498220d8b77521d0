"""A real Airflow in a folder. It runs in other processes, since importing Airflow fixes its settings for good."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from signal import SIGKILL

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "example_dags"


class Deployment:
    def __init__(self, home):
        self.home, self.store, self.dags = home, home / "lineage", home / "dags"
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__XRAY__STORE": str(self.store),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "200",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "FLIGHT_DELAYS_FOLDER": str(home / "work"),
            "GX_ANALYTICS_ENABLED": "false",
            "XRAY_STRICT": "1",
        }
        shutil.copytree(EXAMPLES, self.dags, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(HERE / "dags.py", self.dags / "scenarios.py")
        self.python("-m", "airflow", "db", "migrate")

    def python(self, *arguments):
        done = subprocess.run(
            [sys.executable, *arguments], env=self.environment, cwd=self.dags, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def rows(self, query, *parameters):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(query, parameters).fetchall()

    def states(self, dag_id, run_id=None):
        """The state of the DAG's latest run, and those of its tasks."""
        runs = dict(self.rows("select run_id, state from dag_run where dag_id = ? order by id", dag_id))
        run_id = run_id or list(runs)[-1]
        query = "select task_id, map_index, state from task_instance where dag_id = ? and run_id = ?"
        tasks = self.rows(query, dag_id, run_id)
        return runs[run_id], {task if index < 0 else f"{task}[{index}]": state for task, index, state in tasks}

    @contextmanager
    def serving(self):
        """An API server and a scheduler with its LocalExecutor, on loopback."""
        self.python("-m", "airflow", "dags", "reserialize")
        commands = [["api-server", "--host", "127.0.0.1", "--port", str(self.port)], ["scheduler", "--skip-serve-logs"]]
        servers = []
        try:
            for command in commands:
                with (self.home / f"{command[0]}.log").open("w") as log:
                    options = {"env": self.environment, "stdout": log, "stderr": log, "start_new_session": True}
                    servers.append(subprocess.Popen([sys.executable, "-m", "airflow", *command], **options))
            self.token = ""
            self.token = wait_for(lambda: self.call("GET", "/auth/token"))["access_token"]
            yield self
        finally:
            for server in servers:
                os.killpg(server.pid, SIGKILL)
                server.wait()

    def call(self, method, path, **body):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.5)
    raise TimeoutError
