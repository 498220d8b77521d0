"""What `import xray_airflow` and `watch(dag)` add to parsing a DAG file: `python -m benchmarks.airflow_parse`.

Each sample is a new process that has imported Airflow's SDK and built a chain of tasks, and has not loaded our plugin.
"""

import os
import statistics
import subprocess
import sys
import tempfile

SAMPLES = 5
PROGRAM = """
import sys, time
from airflow.sdk import DAG, chain, task

with DAG("d") as dag:
    chain(*(task(lambda: None, task_id=f"t{number}")() for number in range(int(sys.argv[1]))))
start = time.perf_counter()
import xray_airflow
xray_airflow.watch(dag)
print(time.perf_counter() - start)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        for tasks in (10, 100, 1000):
            command, environment = [sys.executable, "-c", PROGRAM, str(tasks)], os.environ | {"AIRFLOW_HOME": home}
            seconds = [float(subprocess.check_output(command, env=environment).split()[-1]) for _ in range(SAMPLES)]
            print(f"{tasks:>5} tasks: {statistics.median(seconds) * 1000:.0f} ms (median of {SAMPLES})")


if __name__ == "__main__":
    main()
