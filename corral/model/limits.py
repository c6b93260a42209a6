"""The limits of size and nesting. docs/limits.md states them for users."""

KB = 1024
MB = 1024 * KB

NESTING = 64
VALUE_BYTES = 8 * MB  # a run's arguments, a result, or one item
LIST_ITEMS = 50_000_000
LIST_BYTES = 4096 * MB
CONCURRENCY = 256
SLOTS = 16  # handlers at a time in one process, unless --slots says otherwise
ERROR_CHARACTERS = 2_000
TRACEBACK_CHARACTERS = 16_000

# What a flow handles passes through Temporal, whose payloads end at 2 MiB.
FLOW_VALUE_BYTES = 256 * KB  # a flow's arguments, an action's result, or a message
BATCH_ACTIONS = 2_000
BATCH_BYTES = 512 * KB
JOURNAL_ENTRIES = 10_000
JOURNAL_BYTES = 8 * MB

# A unit of work that meets one of these this often in a row fails, instead of being tried for ever.
CONFLICTS = 20
LOST_CONNECTIONS = 10
CRASHES = 5
REBUILDS = 3
