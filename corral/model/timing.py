"""How long the engine waits for things, and why. Plain numbers are seconds.

The limits of time that users can meet are in limits.py.
"""

from datetime import timedelta

# Activities and workflows
ACTIVITY = 5  # An activity lasts long enough to hide Temporal's cost, and no longer, for its UI.
SHORTEST_TIMER = 1  # A timer of Temporal's can take this long, so an activity sleeps instead.
TAKEN_RETRY = 2  # Work that another activity still has is looked at again after this.
HEARTBEAT = 2  # Temporal notices a dead worker after a few of these are missed.
WATCHDOG_TICK = 0.1  # A timeout is noticed at most this late.
CLAIM_CHECK = 1  # A longer call has its claim checked this often, to notice a cancel.
PROGRESS_WRITE = 0.2  # A call's progress is written at most this often, until the call ends.
KEEP_ALIVE = 5  # The server ends a transaction that is idle for 10 s past its timeout.
LANE_PATIENCE = 30  # A lane with nothing due for longer ends, and its parent waits instead.
BACKUP_TIMER = 1  # The outbox wakes a line whose timer in Temporal is this late.
EXPIRY_SWEEP = 1  # A run that nobody is about to begin ends this soon after it has expired.
CONTINUE_AS_NEW = 300  # A recursion continues as new after this, however short its history is.
FLOW_SLICE = 0.3  # A replay yields this often, since Temporal takes two seconds for a deadlock.
UI_PAGE_OPEN = 300  # A workflow's page in Temporal's UI counts as open for this long.

# Groups of workers
GROUP_PATIENCE = 5  # If no worker of a group takes an activity in this time, any worker looks why.
LONGEST_GROUP_PATIENCE = 60  # It doubles up to this, since the group may only be busy.

# Who goes next
SCHEDULER_TICK = 0.1  # A waiting call notices a drain, or more slots, this soon.
PRIORITY_CHECK = 2  # It notices this soon that its priority has been adjusted.
SLOT_PATIENCE = 3  # After this wait for a slot, Temporal may give the work to another worker.
LONE_SLOT_PATIENCE = 30  # The only worker waits for longer, since the work would come back to it.
ALONE_PATIENCE = 3  # A crash suspect holds up new calls for this long, to run alone.
STARVING = 30  # A call that keeps conflicting holds up its task for at most this long.
GATE_TICK = 0.5  # A call that waits for its gate asks this often whether it still needs it.
REPEAT_GATE_PATIENCE = 2  # A lane's repeat then skips the gate, so that it can't starve.
LATE_GATE_PATIENCE = 30  # A call under way then skips it too, since it only saves repeats.
ROW_LOCK_PATIENCE = 30  # A repeat stops trying to lock its rows in advance after this.
FRESH_CHECK = 0.005  # A check for holds that is this recent is as good as a new one.

# Rate and concurrency limits
PERMIT_PATIENCE = 5  # A call that would wait for longer is parked, and frees its thread.
PERMIT_POLL = 0.05  # A call near the front polls this often, for other processes' calls.
PERMIT_NUDGE = 0.03  # Waiting this long after a late call is cheaper than asking again.
PERMIT_HORIZON = 0.25  # A rate's times are reserved this far ahead. Urgent calls wait behind those.
PERMITS_WOKEN = 2  # A parked call is woken this long before its time.
PERMIT_NO_SHOW = timedelta(seconds=15)  # A woken call that has not come by now loses its place.
PERMIT_UPKEEP = 0.5  # The places of dead workers' calls are freed this often.
LIMIT_IDLE = timedelta(minutes=1)  # A waitlist that has been idle for this long is deleted.

# The relay and the overflow
RELAY_POLL = 0.04  # This is most of an idle worker's latency, and of its idle cost.
RELAY_CHORES = 0.5  # Timers and work that is not due yet can wait for this long.
OUTBOX_LEASE = timedelta(seconds=8)  # A dead worker's outbox rows are free again after this.
TEMPORAL_LATE = timedelta(seconds=2)  # So late an activity shows that Temporal is behind.
TEMPORAL_BEHIND = 5  # For this long afterwards, all that can takes the overflow.
OVERFLOW_POLL = 0.05  # An overflow that found no new lines looks again after this.
OVERFLOW_SHARING = 0.25  # It takes a few lasting lines this often, so that others get some.
OVERFLOW_BATCH = 0.2  # It claims no more than its threads will begin in this time.
OVERFLOW_RENEWAL = 2  # It renews its lease this often, well before that runs out.
OVERFLOW_STAY = 15  # A line that is busy for longer moves to a workflow, to show in the UI.
OVERFLOW_LEAVING = 0.5  # One line moves in this time, since Temporal starts workflows slowly.
OVERFLOW_TICK = 0.02  # If no run begins for this long, more threads are started.
OVERFLOW_STALL = 0.3  # After this long with no free slot, it leaves its claims to others.
OVERFLOW_LINGER = 1  # It stays this long when empty, to spare Temporal a new start.

# Jobs that share a transaction
SLOW_SHARED_JOB = 1  # A call that takes longer is repeated alone, so that the others can commit.
BLOCKING_SHARED_JOB = 0.1  # So is one that takes longer than this while the app waits.

# Bulk runs
RANGE = 1  # A lane claims about this much work, so that slow items are spread.
SHORTEST_RANGE = 0.15  # Less work than this is not worth a claim, where items share commits.
PACED_BATCH = 0.1  # Items that are due within this time may share a transaction.
PACED_AHEAD = timedelta(seconds=0.25)  # A lane may take an item with an interval this early.
LANE_CLAIM = 2  # A lane claims anew this often, to see adjustments and ask the throttles.
SHARED_TRANSACTION = 0.5  # No item begins later in one, so that its locks are brief.
STATEMENT_RANGE = 0.08  # A statement or an undo can't end early, so it aims at this length.
LIMITED_BATCH = 0.05  # A transaction takes no more calls than a limit allows in this time.
WARY = 10  # For this long after the app had to wait, transactions grow only slowly.
THROTTLE_CLEAR = 1  # Throttles that let a run go on are not asked again for this long.
THROTTLE_TIMEOUT = 10  # A throttle that takes longer has failed, and holds the run.
THROTTLE_WAITS = timedelta(seconds=1), timedelta(seconds=20)  # The wait grows with the hold.
STATEMENT_TRIAL = 2  # A trial's sample is smaller if it would hold its locks for longer.
UNDO_NARROWING = 0.1  # An undo commits after looking for failing items for this long.
SPLIT_DRY_RUN = 0.5  # A transaction with only some of the list begins no part after this.

# Connections
CONNECTION_PATIENCE = 3  # A call then gives up its slot, and waits its turn again.
NARROW_POOL = 10  # After the server refuses a connection, none is added for this long.
FRESH_CONNECTION = 0.05  # One that was idle for longer is tried before a call begins.
PROMPT_ANSWER = 10.0  # A new connection that does not answer in this time is dead.
SILENT_CONNECTION = 10.0  # If no byte moves for this long, the server is asked whether it works.
CATALOG_TRUST = 5  # What was read of the catalog is read again after this, in any case.
CATALOG_RENEWAL = 4  # One thread reads it a little sooner, so that not all of them must.

# Upgrading the tables
MIGRATION_LOCK_WAITS = 0.1, 0.1, 0.1, 0.3, 0.1, 0.1, 0.1, 0.8  # The app queues behind each try.
MIGRATION_LOCK_PAUSE = 0.5  # The app has the tables to itself for this long between tries.
MIGRATION_GAP = 0.25  # After a slow transaction, the writers that waited for it get this long.
MIGRATION_PATIENCE = 60  # Without its locks by then, it gives up and names who has them.

# Pruning by App(keep=)
FILE_KEPT = timedelta(hours=1)  # A form keeps its file for as long as mending the form may take.
KEPT_FILES_PRUNING = timedelta(minutes=5)  # Each worker removes the older ones this often.
PRUNING_PAUSE = 3  # A worker looks this often for runs that have become old enough.
PRUNING_GRACE = timedelta(seconds=10)  # A caller who waits for a run has seen its end by then.
SECOND_LOOK = timedelta(seconds=10)  # Runs that had to stay are looked at again after this,
SECOND_LOOK_EACH = timedelta(seconds=0.01)  # and this much later for each, as there may be many.
CHARTS_KEPT = timedelta(days=30)  # The charts' counts stay this long, however short `keep` is.
CHARTS_PRUNING = timedelta(hours=1)  # Older counts are removed this often.

# Giving way to the app's own writes
LOCK_POLL = 0.02  # Locks are read this often while the app may be waiting.
LONGEST_LOCK_POLL = 0.16  # They are read less often while nobody has waited for one.
HARMLESS_TRANSACTION = 0.035  # A younger one has kept nobody waiting for long.
GIVE_WAY_GRACE = 0.03  # A shared transaction has this long to end, before it is cancelled.
LOCK_WATCH_IDLE = 5  # The idle watcher looks this often whether its database is gone.
LATE_CANCEL = 2  # A cancel may arrive this late, and so stop the next transaction.
SQLITE_BUSY = 30  # Corral waits this long for SQLite's write lock.
SQLITE_TURN = 0.6  # It writes for this long before it lets the app in (see turnstile.py).
SQLITE_GAP = 0.115  # It then pauses for longer than SQLite's own waiters sleep between tries.
SQLITE_CROWDED = 60  # For this long after a write of the app's, the next two apply instead.
SQLITE_SHORT_TURN = 0.05  # The app's writes then wait only briefly.
SQLITE_SHORT_GAP = 0.03  # A waiter that came so lately still tries often.

# Health and metrics
OVERDUE = timedelta(minutes=5)  # A run that has been due for longer is reported.
COUNT_REST_PER_RUN = 50e-6  # A count of the backlog is kept for some 20 times as long as it takes.
LONGEST_COUNT_REST = 60  # Alerts need figures that are no older than this.
SCRAPE_PATIENCE = 3  # A scrape or a probe then answers with what it has, before its asker gives up.
PORT_POLL = 0.2  # The server of a metrics port notices this soon that it is to stop.
VITALS_TICK = 1  # A process that serves probes looks at its chores this often.
STUCK_LOOP = 60  # An event loop that has not run for this long is stuck, and not just busy.
STUCK_CHORE = 120  # So is a chore that stands for this long while it waits for no server.

# Workers and repairs
WORKER_BEAT = 3  # A worker records this often that it is alive.
WORKER_RECENT = timedelta(seconds=8)  # After two missed beats, its calls may be taken over.
WORKER_DEAD = timedelta(seconds=20)  # After this silence, its tasks and permits no longer count.
SHUTDOWN = 5  # A worker that stops waits no longer for a server that is down.
RPC_TIMEOUT = timedelta(seconds=5)  # One call to Temporal ends before the outbox's lease does.
TERMINATE_CHECK = 2  # A burst waits no longer to hear whether its workflows were terminated.
REPAIR_PAUSE = 3  # Rounds of repair are this far apart, to keep Temporal's bill low.
REPAIR_GRACE = timedelta(seconds=2)  # The relay may still have a run that is less overdue.
FIRST_NUDGE = 60  # An overdue workflow is signalled again after this, doubling each time.
LONGEST_NUDGE = 3600  # The doubling ends here.
TERMINATIONS_BUSY = 1  # Terminate is an emergency stop, so it is looked for this often.
TERMINATIONS_QUIET = 5  # While all runs sleep, this is soon enough.
VISIBILITY_LAG = timedelta(seconds=30)  # Temporal's index of workflows may be this far behind.
RESPAWN = 1  # A process that dies at once is not restarted in a tight loop.
EMBEDDED_STOP = 15  # The embedded server's last user waits this long for it to stop.
