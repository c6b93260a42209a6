"""Runs the `corral` command in real processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support import until

ROOT = Path(__file__).resolve().parents[1]
CORRAL = str(Path(sys.executable).with_name("corral"))


class Fleet:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = {"PYTHONPATH": str(ROOT), **environment}
        self._started = []

    def _options(self, environment):
        merged = {**os.environ, **self.environment, **environment}
        given = {name: value for name, value in merged.items() if value is not None}
        return {"cwd": self.folder, "env": given, "stdin": subprocess.DEVNULL, "text": True}

    def run(self, *arguments, status=0, **environment):
        """Runs a command to its end. A variable of None is unset."""
        options = self._options(environment)
        done = subprocess.run([CORRAL, *arguments], capture_output=True, timeout=180, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, program=(CORRAL,), **environment):
        """A command in a process group of its own. `said()` gives its output so far."""
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*program, *arguments],
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and its children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **self._options(environment),
            )
        process.said = log.read_text
        self._started.append(process)
        return process

    def worker(self, *arguments, processes=1, **environment):
        process = self.spawn("worker", f"--processes={processes}", *arguments, **environment)
        until(lambda: "Workers are ready" in process.said() or process.poll() is not None)
        assert process.poll() is None, process.said()
        return process

    def kill(self, process):
        """SIGKILL, for the supervisor and its workers."""
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self._started:
            self.kill(process)
            print(process.said()[-4000:])
