"""Runs several trials at a time, each in a process of its own, since much of a trial is waiting."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos import trial


def run(plans, at_once):
    """Yields each plan as it ends, with its outcome, or None if it broke off, and its folder."""
    context, waiting, running = multiprocessing.get_context("spawn"), list(plans), {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                plan, folder = waiting.pop(0), Path(tempfile.mkdtemp(prefix="corral-chaos-"))
                folder.chmod(0o711)  # root runs PostgreSQL as another user
                ours, theirs = context.Pipe(duplex=False)
                process = context.Process(target=_run_one, args=(plan, folder, theirs))
                with theirs:
                    process.start()
                running[ours] = plan, folder, process
            for ours in multiprocessing.connection.wait(running):
                outcome = None
                with ours, contextlib.suppress(EOFError):
                    outcome = ours.recv()
                plan, folder, process = running.pop(ours)
                process.join()
                yield plan, outcome, folder
    finally:
        for *_, process in running.values():
            process.terminate()
        for *_, process in running.values():
            process.join()


def _run_one(plan, folder, outcomes):
    signals = []

    def log(message):
        print(f"{plan.database} {plan.seed}: {message}", file=sys.stderr)

    # An exception from a signal handler could leave a lock held that a fault's thread needs.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    os.setsid()  # Linux shares the processor out by session.
    sys.setswitchinterval(0.001)  # The proxy's threads must not wait for the workload's.
    log(f"the logs and data are in {folder}")
    outcomes.send(trial.run(plan, folder, log, is_interrupted=lambda: bool(signals)))
