"""The limits of size and nesting. docs/limits.md states them for users."""

KB = 1024
MB = 1024 * KB

NESTING = 64
VALUE_BYTES = 8 * MB  # a run's arguments, a result, or one item
CARRIED_BYTES = 64 * KB  # the value of one carried variable
TENANT_CHARACTERS = 200
STARTS_AT_ONCE = 10_000_000
LIST_ITEMS = 50_000_000
LIST_BYTES = 4096 * MB
KEPT_FILE_BYTES = 100 * MB  # a form that has an error keeps no larger file
KEPT_FILES = 5  # for one person, whose oldest goes
KEPT_BYTES = 2048 * MB  # the kept files of all people
CALL_ITEMS = 100_000  # the most that `batch` gives to one call
STATEMENT_ROWS = 10_000  # the most in one transaction of a statement or an undo
SHARED_JOBS = 250  # the most jobs, actions and steps in one transaction
SHARED_ARGUMENTS = 64 * KB  # a job with larger ones is not read ahead of its turn
UNDO_BYTES = 100 * MB  # the old and new values of one item, or of one shared transaction
UNDO_ROWS = 1_000_000
PREVIEW_ROWS = 5_000_000  # a dry run counts further writes, but does not list their rows
PREVIEW_SCAN_BYTES = 2048 * MB  # what it reads of a table in all, for raw SQL or triggers
SORTED_ROWS = 10_000  # a longer diff is in the order of the commits
DRY_RUN_SECONDS = 60  # how long a dry run keeps a whole list in one transaction
ONE_WRITER_SECONDS = 3  # the same on SQLite, where the app's writes give up after 5 by default
CROWDED_SECONDS = 1  # and there, if the app has written lately
LONG_TRANSACTION_SECONDS = 120  # `doctor` names a call that has held a snapshot for longer
CONCURRENCY = 256
SLOTS = 16  # handlers at a time in one process, unless --slots says otherwise
HIGH_SLOTS = 2  # further ones, which only calls of high priority may use
BOOKKEEPING_CONNECTIONS = 4  # in one process, beside one for each slot
ERROR_CHARACTERS = 2_000
TRACEBACK_CHARACTERS = 16_000
NOTE_CHARACTERS = 200  # a longer note of ctx.progress loses its middle
PROGRESS = 10**18  # the most that it takes as `done` or `total`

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

DEPLOY_SECONDS = 600  # how long a run waits for a worker that can read its arguments
