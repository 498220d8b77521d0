import os
import subprocess
import sys

import pytest


@pytest.fixture
def xray(tmp_path):
    """Runs the command in a process of its own, in an empty folder and with an empty store."""

    def run(*arguments, **variables):
        environment = os.environ | {"XRAY_STORE": str(tmp_path / "store")} | variables
        command = [sys.executable, "-c", "from provenance._cli import main; main()", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run
