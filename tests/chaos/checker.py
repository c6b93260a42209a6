"""Judges a finished trial from the database alone. It uses plain SQL, and nothing of Corral's.

Each check is a query for the rows that break a promise.
"""

from sqlalchemy import text

from tests.chaos.ledger import OPENING_BALANCE

_SHOWN = 3
_FACTS = """(SELECT run_id, count(*) AS effects, count(DISTINCT position) AS positions,
                    min(position) AS lowest, max(position) AS highest
             FROM effect GROUP BY run_id) AS facts"""

CHECKS = {
    "doubled": """
        SELECT run_id, position, count(*) AS times FROM effect
        GROUP BY run_id, position HAVING count(*) > 1""",
    "lost": f"""
        SELECT run_id, size, positions FROM intent LEFT JOIN {_FACTS} USING (run_id)
        WHERE coalesce(positions, 0) <> size OR lowest <> 1 OR highest <> size""",
    "ran without a committed start": """
        SELECT run_id FROM (
            SELECT run_id FROM effect UNION SELECT run_id FROM ending
            UNION SELECT id FROM {corral}runs WHERE task <> 'report') AS seen
        WHERE run_id IN (SELECT run_id FROM undone)
           OR NOT EXISTS (SELECT 1 FROM intent WHERE intent.run_id = seen.run_id)""",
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
    # A job that ended and was retried has lost its place among the others, by design.
    "out of order": """
        SELECT line, run_id, position FROM (
            SELECT line, run_id, position, intent.seq AS start,
                   lag(intent.seq) OVER turns AS former_start,
                   lag(position) OVER turns AS former_position
            FROM effect JOIN intent USING (run_id)
            WHERE line = run_id
               OR line IS NOT NULL AND run_id NOT IN (SELECT run_id FROM reopening)
            WINDOW turns AS (PARTITION BY line ORDER BY effect.seq)) AS pairs
        WHERE (start, position) < (former_start, former_position)""",
    "overlapped": """
        SELECT line, run_id, position FROM (
            SELECT *, lag(seq) OVER (PARTITION BY line ORDER BY seq) AS former
            FROM effect WHERE line IS NOT NULL) AS pairs
        WHERE coalesce(previous, 0) <> coalesce(former, 0)""",
    "committed after a cancel": """
        SELECT run_id, effects_at_cancel, effects FROM reopening
        WHERE effects <> effects_at_cancel""",
    "stranded": """
        SELECT run_id, task, status, wait, error
        FROM intent LEFT JOIN {corral}runs ON id = run_id WHERE id IS NULL
        UNION ALL SELECT id, task, status, wait, error FROM {corral}runs
        WHERE status <> 'complete' OR stage IS NOT NULL""",
    "message left over": "SELECT run_id, name, value FROM {corral}messages",
    # Each retry undid one ending, and the last still stands. Reports must match them one to one.
    "on_finish differs from the endings": f"""
        SELECT run_id, status, done, sum(surplus) AS surplus FROM (
            SELECT run_id, status, done, 1 AS surplus FROM ending
            UNION ALL SELECT run_id, status, effects, -1
            FROM reopening JOIN intent USING (run_id) WHERE reports
            UNION ALL SELECT run_id, status, coalesce(effects, 0), -1
            FROM intent LEFT JOIN {_FACTS} USING (run_id) JOIN {{corral}}runs ON id = run_id
            WHERE reports AND finished_at IS NOT NULL) AS reports
        GROUP BY run_id, status, done HAVING sum(surplus) <> 0""",
    "counts differ from the facts": f"""
        SELECT run_id, task, size, effects, total, done, other, iterations
        FROM intent JOIN {{corral}}runs ON id = run_id LEFT JOIN {_FACTS} USING (run_id)
        LEFT JOIN (SELECT run_id, sum(done) AS done, sum(failed + skipped) AS other
                   FROM {{corral}}lanes GROUP BY run_id) AS lanes USING (run_id)
        WHERE CASE WHEN kind = 'bulk'
                   THEN (coalesce(total, 0), coalesce(done, 0), coalesce(other, 0))
                        <> (size, coalesce(effects, 0), 0)
                   ELSE iterations <> coalesce(effects, 0) END""",
}


def check(connection):
    """For each check that fails, how often it does and the first few rows."""
    prefix = "corral_data." if connection.dialect.name == "postgresql" else "corral_"
    problems = {}
    for name, sql in CHECKS.items():
        if rows := connection.execute(text(sql.format(corral=prefix))).mappings().all():
            shown = "; ".join(str(dict(row)) for row in rows[:_SHOWN])
            problems[name] = f"{len(rows):,} in all: {shown}"
    return problems
