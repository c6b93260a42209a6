"""What the handlers of a test were given."""

from typing import NamedTuple


class Call(NamedTuple):
    items: list
    key: str
    attempt: int


class Calls(list):
    def note(self, ctx, items):
        """A row stands as its id."""
        ids = [getattr(each, "id", each) for each in items]
        self.append(call := Call(ids, ctx.idempotency_key, ctx.attempt))
        return call

    def lists(self):
        return sorted(each.items for each in self)

    def keys_name_their_lists(self):
        """Whether each key has had one list, and each list one key."""
        pairs = {(each.key, tuple(each.items)) for each in self}
        return len(pairs) == len(dict(pairs)) == len({items for _, items in pairs})


def cut(items, size):
    items = list(items)
    return [items[first : first + size] for first in range(0, len(items), size)]


def failed(run):
    return [each.item for each in run.failures()]


def add_one(accounts):
    for account in accounts:
        account.balance += 1
