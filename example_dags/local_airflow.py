"""An Airflow that lives in one folder, with SQLite and loopback. `make demo`, `make airflow` and the tests use it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
DEFAULT_HOME = EXAMPLES.parent / ".demo" / "airflow"


class LocalAirflow:
    def __init__(self, home: Path, dags: Path = EXAMPLES, port: int | None = None) -> None:
        self.home, self.dags, self.port = home.resolve(), dags, port
        self.home.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{port}"
        self.servers: dict[str, subprocess.Popen[bytes]] = {}
        # Settings for the user's own Airflow would point this one at its database, or at its lineage backend.
        foreign = ("AIRFLOW", "XRAY", "OPENLINEAGE")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)} | {
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__API__BASE_URL": self.url if port else "",
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "200",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "200",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "120",
            "FLIGHT_DELAYS_FOLDER": str(self.home / "work"),
            "GX_ANALYTICS_ENABLED": "false",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def command(self, *arguments: str) -> int:
        """Runs `airflow ARGUMENTS`, and returns its exit status. What it prints goes to `commands.log`."""
        with (self.home / "commands.log").open("a") as log:
            command = [sys.executable, "-m", "airflow", *arguments]
            return subprocess.run(command, env=self.environment, stdout=log, stderr=log, check=False).returncode

    @contextmanager
    def running(self, *components: str) -> Iterator[None]:
        """Starts these, such as "api-server" and "scheduler", and ends them with all that they have started."""
        options = {
            "api-server": ["--host", "127.0.0.1", "--port", str(self.port)],
            **{name: ["--skip-serve-logs"] for name in ("scheduler", "triggerer")},  # those listen on every address
        }
        with ExitStack() as stack:
            for name in components:
                log = stack.enter_context((self.home / f"{name}.log").open("w"))
                command = [sys.executable, "-m", "airflow", name, *options.get(name, [])]
                server = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log, start_new_session=True)
                self.servers[name] = server
                stack.callback(self._end, name)
            yield

    def wait_for(self, condition: Callable[[], object], seconds: float = 600) -> object:
        """Until the condition holds. A refused connection counts as "not yet", and a server's death as an error."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for name, server in self.servers.items():
                if server.poll() is not None:
                    raise RuntimeError(f"Airflow's {name} has stopped. See {self.home / name}.log")
            with suppress(OSError):
                if result := condition():
                    return result
            time.sleep(0.5)
        raise RuntimeError(f"Airflow took more than {seconds:.0f} s. See the logs in {self.home}")

    def _end(self, name: str) -> None:
        server = self.servers.pop(name)
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(server.pid, number)
                server.wait(timeout=3)
