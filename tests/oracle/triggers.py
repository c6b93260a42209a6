"""Triggers, policies and deferrable constraints for the tables of schemas.py."""

ROLE = "pg_monitor"  # Every cluster has it, and it owns nothing.

_CHANGE, _ANY = ["AFTER UPDATE OF value"], ["AFTER INSERT", "AFTER UPDATE OF value", "AFTER DELETE"]
_LOG = "INSERT INTO log (text, total) VALUES ('trigger ' || it.rank, {})"
_ADD_TO_PARENT = "UPDATE node SET value = value + new.value - old.value WHERE id = new.parent_id"
_ADD_TO_GROUP = "UPDATE grp SET total = total * 3 / 2 + 1 WHERE id = it.group_id AND total < 9999"

# Each has its events and its body, in which `it` is the new row, or the old one of a delete.
_ON_BOTH = {
    "trigger to parent": (_CHANGE, _ADD_TO_PARENT),
    "trigger to group": (_ANY, _ADD_TO_GROUP),
    "audit trigger": (_ANY, _LOG.format("it.value")),
    "trigger that reads": (_ANY, _LOG.format("(SELECT coalesce(sum(value), 0) FROM node)")),
    "rare trigger to next": (_ANY, "UPDATE node SET value = 77 WHERE rank = 21 AND it.rank = 20"),
    "trigger that deletes": (_CHANGE, "DELETE FROM node WHERE rank = it.rank + 1 AND rank > 30"),
    "trigger from log": (["AFTER INSERT"], "UPDATE node SET value = value + 1 WHERE rank > 35"),
}
_OWN = {
    "sqlite": {
        "stamp trigger": (_CHANGE, "UPDATE node SET note = 'was ' || old.value WHERE id = new.id"),
        "trigger that skips": (
            ["BEFORE UPDATE", "BEFORE DELETE"],
            "SELECT RAISE(IGNORE) WHERE old.rank = 9",
        ),
    },
    "postgresql": {
        "stamp trigger": (["BEFORE UPDATE"], "new.note = 'was ' || old.value"),
        "trigger that skips": (
            ["BEFORE INSERT", "BEFORE UPDATE", "BEFORE DELETE"],
            "IF it.rank IN (9, 109) THEN RETURN NULL; END IF",
        ),
        "trigger that sets": (_CHANGE, "PERFORM set_config('oracle.tag', new.id::text, true)"),
        "statement trigger": (_ANY, "INSERT INTO log (text, total) VALUES (tg_op, 0)"),
        "deferred trigger": (_ANY, _LOG.format("(SELECT count(*) FROM log)")),
    },
}
TRIGGERS = (*_ON_BOTH, *_OWN["postgresql"])
POLICIES = {
    "policy": "NOT hidden",
    "policy on groups": "EXISTS (SELECT FROM grp WHERE grp.id = node.group_id AND total < 20)",
    "policy on other nodes": "rank < 20 OR total_value() < 400",
}
_TOTAL = """CREATE OR REPLACE FUNCTION total_value() RETURNS bigint STABLE SECURITY DEFINER
            LANGUAGE sql AS 'SELECT coalesce(sum(value), 0) FROM node'"""
_UNIQUE = {"deferred unique": "INITIALLY DEFERRED", "deferrable unique": "INITIALLY IMMEDIATE"}


def definitions(features, database):
    for feature, (events, body) in (_ON_BOTH | _OWN[database]).items():
        for event in events * (feature in features):
            yield from _trigger(feature, event, body, database)
    if database == "sqlite":
        return
    for feature in sorted(features & _UNIQUE.keys()):
        yield f"ALTER TABLE node ADD UNIQUE (rank) DEFERRABLE {_UNIQUE[feature]}"
    if chosen := [f"({POLICIES[each]})" for each in sorted(features & POLICIES.keys())]:
        yield _TOTAL
        yield "ALTER TABLE node ENABLE ROW LEVEL SECURITY"
        yield f"CREATE POLICY shown ON node USING ({' AND '.join(chosen)}) WITH CHECK (true)"
        yield f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {ROLE}"
        yield f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {ROLE}"


def _trigger(feature, event, body, database):
    name, row = (
        "_".join([*feature.split(), event.split()[1]]),
        "old" if "DELETE" in event else "new",
    )
    head = f"TRIGGER {name} {event} ON {'log' if feature == 'trigger from log' else 'node'}"
    body = body.replace("it.", f"{row}.")
    if database == "sqlite":
        yield f"CREATE {head} BEGIN {body}; END"
        return
    if feature == "deferred trigger":
        head = f"CONSTRAINT {head} INITIALLY DEFERRED"
    each = "STATEMENT" if feature == "statement trigger" else "ROW"
    yield f"""CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
              AS $$BEGIN {body}; RETURN {row}; END$$"""
    yield f"CREATE {head} FOR EACH {each} EXECUTE FUNCTION {name}()"
