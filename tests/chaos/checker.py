"""Judges a finished trial from the database alone. It uses plain SQL, and nothing of Corral's.

Each check is a query for the rows that break a promise.
"""

from sqlalchemy import text

from tests.chaos.ledger import OPENING_BALANCE, SHARING_CALLS

CALM_SECONDS = 5
"""How long a probe may wait outside the storms."""
LONGEST_SECONDS = 180
"""How long it may wait in all."""

_SHOWN = 3
_FACTS = """(SELECT run_id, count(*) AS effects, count(DISTINCT position) AS positions,
                    min(position) AS lowest, max(position) AS highest
             FROM effect WHERE part {which} GROUP BY run_id) AS facts"""
_OWN, _STARTED = _FACTS.format(which="= 'own'"), _FACTS.format(which="= 'started'")
_CALLS = _FACTS.format(which="<> 'started'")  # A flow's counts include its compensations.
_GIVEN_UP = """(SELECT run_id FROM intent JOIN {corral}runs ON id = run_id
                WHERE compensates AND status IN ('failed', 'cancelled')
                  AND EXISTS (SELECT 1 FROM effect WHERE effect.run_id = intent.run_id))"""
"""The flows that have ended for good without completing, and so must have been compensated."""

PROBES = """(
    SELECT run_id, effect.at - intent.at AS waited, effect.at - intent.at - coalesce((
        SELECT sum(CASE WHEN ended < effect.at THEN ended ELSE effect.at END
                   - CASE WHEN began > intent.at THEN began ELSE intent.at END)
        FROM storm WHERE began < effect.at AND ended > intent.at), 0) AS waited_in_calm
    FROM intent JOIN effect USING (run_id) WHERE intent.at IS NOT NULL) AS probes"""

SHARED = """(
    SELECT kind, sum(effects) AS effects FROM (
        SELECT kind, count(*) AS effects FROM effect JOIN intent USING (run_id)
        WHERE made_in IS NOT NULL GROUP BY made_in, kind HAVING count(*) > 1) AS transactions
    GROUP BY kind) AS shared"""
"""For each kind, how many effects had a transaction together with others of that kind."""
_SHARING_CALLS = ", ".join(f"'{each}'" for each in SHARING_CALLS)

OUTRANKING = """
    SELECT count(*) FROM (
        SELECT priority, lag(priority) OVER (PARTITION BY workflow ORDER BY seq) AS ahead
        FROM {corral}runs WHERE queue IS NOT NULL) AS jobs
    WHERE priority > ahead"""
"""How many jobs had a higher priority than the one before them in their line."""

CHECKS = {
    "doubled": """
        SELECT run_id, part, position, count(*) AS times FROM effect
        GROUP BY run_id, part, position HAVING count(*) > 1""",
    "lost": f"""
        SELECT * FROM (
            SELECT run_id, kind, size, positions, lowest, highest
            FROM intent LEFT JOIN {_OWN} USING (run_id)
            UNION ALL SELECT run_id, 'started', parcels, positions, lowest, highest
            FROM intent LEFT JOIN {_STARTED} USING (run_id)) AS owed
        WHERE (coalesce(positions, 0) <> size OR lowest <> 1 OR highest <> size)
          AND run_id NOT IN {_GIVEN_UP}""",
    "ran without a committed start": """
        SELECT run_id FROM (
            SELECT run_id FROM effect UNION SELECT run_id FROM ending
            UNION SELECT id FROM {corral}runs WHERE task <> 'report' AND task NOT LIKE 'ship%'
        ) AS seen
        WHERE run_id IN (SELECT run_id FROM rolled_back)
           OR NOT EXISTS (SELECT 1 FROM intent WHERE intent.run_id = seen.run_id)""",
    "ran without its new argument": """
        SELECT run_id, position FROM effect JOIN intent USING (run_id)
        WHERE coalesce(effect.memo, '') <> intent.memo""",
    "money not conserved": f"""
        SELECT sum(balance + savings) AS total FROM account
        HAVING sum(balance + savings) <> count(*) * {OPENING_BALANCE}""",
    "balance differs from its effects": f"""
        SELECT id, balance, savings FROM account
        LEFT JOIN (SELECT source AS id, sum(cents) AS paid,
                          sum(CASE WHEN target IS NULL THEN cents END) AS saved
                   FROM effect GROUP BY source) AS outgoing USING (id)
        LEFT JOIN (SELECT target AS id, sum(cents) AS received
                   FROM effect GROUP BY target) AS incoming USING (id)
        WHERE balance <> {OPENING_BALANCE} - coalesce(paid, 0) + coalesce(received, 0)
           OR savings <> coalesce(saved, 0)""",
    "lot differs from its last statement or undo": """
        SELECT run_id, lot, leaves, found FROM intent LEFT JOIN (
            SELECT lot, sum(value) AS found FROM (
                SELECT lot, value FROM cell UNION ALL SELECT lot, value FROM cell_copy) AS every
            GROUP BY lot) AS sums USING (lot)
        WHERE seq IN (SELECT max(seq) FROM intent GROUP BY lot) AND leaves <> coalesce(found, 0)""",
    # A job that ended and was retried has lost its place among the others, by design.
    "out of order": """
        SELECT tenant, line, run_id, position FROM (
            SELECT intent.tenant, line, run_id, position, intent.seq AS start,
                   lag(intent.seq) OVER turns AS former_start,
                   lag(position) OVER turns AS former_position
            FROM effect JOIN intent USING (run_id)
            WHERE line = run_id
               OR line IS NOT NULL AND run_id NOT IN (SELECT run_id FROM reopening)
            WINDOW turns AS (PARTITION BY intent.tenant, line ORDER BY effect.seq)) AS pairs
        WHERE (start, position) < (former_start, former_position)""",
    "overlapped": """
        SELECT tenant, line, run_id, position FROM (
            SELECT *, lag(seq) OVER (PARTITION BY tenant, line ORDER BY seq) AS former
            FROM effect WHERE line IS NOT NULL) AS pairs
        WHERE coalesce(previous, 0) <> coalesce(former, 0)""",
    # The runs that Corral starts by itself have no intent, and are held to their parent's.
    "ran as another tenant": """
        SELECT run_id, intent.tenant AS owner, seen.tenant AS found FROM intent JOIN (
            SELECT run_id, tenant FROM effect UNION SELECT run_id, tenant FROM ending
            UNION SELECT id, tenant FROM {corral}runs
            UNION SELECT parent, tenant FROM {corral}runs WHERE task = 'report' OR task LIKE 'ship%'
        ) AS seen USING (run_id)
        WHERE seen.tenant <> intent.tenant""",
    "tenants shared a dedupe key": """
        SELECT run_id, min(dedupe_key) AS dedupe_key FROM answer
        GROUP BY run_id HAVING count(DISTINCT tenant) > 1""",
    "a tenant's dedupe key gave two runs": """
        SELECT tenant, dedupe_key FROM answer
        GROUP BY tenant, dedupe_key HAVING count(DISTINCT run_id) > 1""",
    "shared a transaction without database_only": f"""
        SELECT made_in, min(run_id) AS one, max(run_id) AS other
        FROM effect JOIN intent USING (run_id) WHERE made_in IS NOT NULL GROUP BY made_in
        HAVING count(DISTINCT run_id) > 1
           AND count(CASE WHEN kind NOT IN ({_SHARING_CALLS}) THEN 1 END) > 0""",
    "tenants shared a transaction": """
        SELECT made_in, min(run_id) AS one, max(run_id) AS other
        FROM effect JOIN intent USING (run_id) WHERE made_in IS NOT NULL
        GROUP BY made_in HAVING count(DISTINCT intent.tenant) > 1""",
    # One with a `batch` in its intent must be full, and begin where that says.
    "a list differs from its key": """
        SELECT * FROM (
            SELECT run_id, call, size, batch, min(position) AS lowest, max(position) AS highest,
                   count(*) AS effects, count(DISTINCT made_in) AS transactions
            FROM effect JOIN intent USING (run_id) WHERE call IS NOT NULL
            GROUP BY run_id, call, size, batch) AS lists
        WHERE transactions <> 1 OR effects <> highest - lowest + 1
           OR call <> run_id || '-' || lowest || CASE WHEN effects > 1 THEN '-' || highest
                                                      ELSE '' END
           OR (lowest - 1) % batch <> 0 OR effects <> batch AND highest <> size""",
    "committed after a cancel": """
        SELECT * FROM (
            SELECT run_id, effects_at_cancel, effects FROM reopening
            UNION ALL SELECT run_id, effects_at_cancel, (
                SELECT count(*) FROM effect
                WHERE effect.run_id = intent.run_id AND part <> 'compensation')
            FROM intent WHERE effects_at_cancel IS NOT NULL) AS cancels
        WHERE effects <> effects_at_cancel""",
    "compensations differ from what had committed": f"""
        SELECT run_id, position FROM effect
        WHERE part = 'compensation' OR part = 'own' AND run_id IN {_GIVEN_UP}
        GROUP BY run_id, position HAVING count(DISTINCT part) <> 2""",
    # They must come newest first, and after the last effect of the runs that the flow started.
    "compensated out of turn": """
        SELECT run_id, part, position FROM (
            SELECT run_id, part, position, lag(part) OVER turns AS former_part,
                   lag(position) OVER turns AS former_position
            FROM effect WINDOW turns AS (PARTITION BY run_id ORDER BY seq)) AS pairs
        WHERE former_part = 'compensation'
          AND (part <> 'compensation' OR position > former_position)""",
    "stranded": f"""
        SELECT run_id, task, status, wait, error
        FROM intent LEFT JOIN {{corral}}runs ON id = run_id WHERE id IS NULL
        UNION ALL SELECT id, task, status, wait, error FROM {{corral}}runs
        WHERE stage IS NOT NULL OR status <> 'complete' AND id NOT IN {_GIVEN_UP}
          AND NOT (task LIKE 'ship%' AND parent IN {_GIVEN_UP})""",
    "message left over": "SELECT run_id, name, value FROM {corral}messages",
    # Each retry undid one ending, and the last still stands. Reports must match them one to one.
    "on_finish differs from the endings": f"""
        SELECT run_id, status, done, sum(surplus) AS surplus FROM (
            SELECT run_id, status, done, 1 AS surplus FROM ending
            UNION ALL SELECT run_id, status, done, -1
            FROM reopening JOIN intent USING (run_id) WHERE reports
            UNION ALL SELECT run_id, status, coalesce(effects, 0), -1
            FROM intent LEFT JOIN {_CALLS} USING (run_id) JOIN {{corral}}runs ON id = run_id
            WHERE reports AND finished_at IS NOT NULL) AS reports
        GROUP BY run_id, status, done HAVING sum(surplus) <> 0""",
    "counts differ from the facts": f"""
        SELECT run_id, task, size, effects, total, done, other, iterations
        FROM intent JOIN {{corral}}runs AS runs ON id = run_id LEFT JOIN {_CALLS} USING (run_id)
        LEFT JOIN (SELECT run_id, sum(done) AS done, sum(failed + skipped) AS other
                   FROM {{corral}}lanes GROUP BY run_id) AS lanes USING (run_id)
        WHERE CASE WHEN runs.kind = 'bulk'
                   THEN (coalesce(total, 0), coalesce(done, 0), coalesce(other, 0))
                        <> (size, coalesce(effects, 0), 0)
                   ELSE iterations <> coalesce(effects, 0) END""",
    "a healthy job waited too long": f"""
        SELECT * FROM {PROBES} WHERE waited_in_calm > {{calm}} OR waited > {LONGEST_SECONDS}""",
}


def check(connection, calm_seconds=CALM_SECONDS):
    """For each check that fails, how often it does and the first few rows."""
    prefix = "corral_data." if connection.dialect.name == "postgresql" else "corral_"
    problems = {}
    for name, sql in CHECKS.items():
        query = text(sql.format(corral=prefix, calm=calm_seconds))
        if rows := connection.execute(query).mappings().all():
            shown = "; ".join(str(dict(row)) for row in rows[:_SHOWN])
            problems[name] = f"{len(rows):,} in all: {shown}"
    return problems
