"""Selects of nodes, put together from a source, filters, options, an order and a limit."""

from sqlalchemy import bindparam, exists, func, select, text
from sqlalchemy.orm import aliased, joinedload, load_only, selectinload, with_loader_criteria


def _has_twin(schema, node):
    twin = aliased(schema.Node)
    return exists().where(twin.value == node.value, twin.id != node.id)


SOURCES = {
    "class": lambda schema: schema.Node,
    "subclass": lambda schema: schema.Special,
    "alias": lambda schema: aliased(schema.Node),
    "subquery": lambda schema: aliased(
        schema.Node, select(schema.Node).where(schema.Node.value != 4).subquery()
    ),
}


def _joined_to_peers(schema, node, query):
    peer = aliased(schema.Node)
    return query.join(peer, (peer.group_id == node.group_id) & (peer.value < 3))


def _grouped(schema, node, query):
    peer = aliased(schema.Node)
    few = select(peer.group_id).group_by(peer.group_id).having(func.sum(peer.value) < 110)
    return query.where(node.group_id.in_(few))


def _as_text(schema, node, query):
    return query.where(text("node.rank < 25 OR node.rank = 31")) if node is schema.Node else query


PARTS = {
    "own column": lambda schema, node, query: query.where(node.value < 17),
    "function": lambda schema, node, query: query.where(func.abs(node.rank - 20) > 2),
    "not hidden": lambda schema, node, query: query.where(~node.hidden),
    "params": lambda schema, node, query: query.where(node.id != bindparam("no")).params(
        no=schema.key(8)
    ),
    "text": _as_text,
    "has a twin": lambda schema, node, query: query.where(_has_twin(schema, node)),
    "join": lambda schema, node, query: query.join(node.group).where(schema.Group.total < 9),
    "repeating join": _joined_to_peers,
    "grouped": _grouped,
    "distinct": lambda schema, node, query: query.distinct(),
    "joinedload": lambda schema, node, query: query.options(joinedload(node.group)),
    "selectinload": lambda schema, node, query: query.options(selectinload(node.group)),
    "load_only": lambda schema, node, query: query.options(load_only(node.rank, node.kind)),
    "criteria": lambda schema, node, query: query.options(
        with_loader_criteria(schema.Group, schema.Group.id != 2)
    ),
    "opts out": lambda schema, node, query: query.execution_options(with_hidden=True),
    "locks": lambda schema, node, query: query.with_for_update(of=node),
}
_CLASHES = {"selectinload": "joinedload", "locks": "distinct"}

ORDERS = {
    "key": lambda node: [node.id],
    "reverse": lambda node: [node.id.desc()],
    "groups": lambda node: [node.group_id, node.id],
}
LIMITS = {
    "none": lambda query: query,
    "limit": lambda query: query.limit(30),
    "offset": lambda query: query.offset(4),
    "slice": lambda query: query.slice(2, 33),
}


def build(schema, source, parts, order):
    node = SOURCES[source](schema)
    if order == "groups" and {"distinct", "load_only"} <= parts:
        order = "key"  # PostgreSQL orders a DISTINCT only by columns that are selected.
    query = select(node).order_by(*ORDERS[order](node))
    for name in sorted(parts):
        if _CLASHES.get(name) not in parts:
            query = PARTS[name](schema, node, query)
    return query


def load(session, schema, program, key):
    """One row by its key alone, with the select's loader options."""
    node = schema.Special if program.source == "subclass" else schema.Node
    query = select(node).where(node.id == key).execution_options(with_hidden=True)
    for name in sorted(program.parts & {"joinedload", "selectinload", "load_only", "criteria"}):
        if _CLASHES.get(name) not in program.parts:
            query = PARTS[name](schema, node, query)
    return session.scalars(query).one()
