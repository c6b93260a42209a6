"""Starts one system's work. Each line of JSON on its input gets one in reply.

This is a process of its own, so that it imports one system only and its memory is the starter's.
"""

import importlib
import json
import sys
from dataclasses import replace

from benchmarks.load import Load

# Enough for several chunks or ranges, or for a few single jobs in each worker.
WARM_UP_ITEMS = dict.fromkeys(("modify", "copy", "delete", "triggers", "hooks", "file"), 4_000)


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # what a system prints goes to the log
    system = importlib.import_module(sys.argv[1])
    system.install()
    print(json.dumps(system.WORKERS), file=replies, flush=True)
    next_id = 1
    for request in map(json.loads, sys.stdin):
        # New ids, so that no key is still known to the system from the run before.
        load = replace(Load(**request["load"]), first_id=next_id)
        next_id = load.ids.stop
        if request["timed"]:
            figures = system.measure(load)
        elif hasattr(system, "warm_up"):
            figures = system.warm_up(load)
        else:
            items = min(load.items, WARM_UP_ITEMS.get(load.kind, 20))
            figures = system.measure(replace(load.resized(items), writers=0))
        print(json.dumps(figures), file=replies, flush=True)


if __name__ == "__main__":
    main()
