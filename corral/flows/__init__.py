"""Flows: the user's code, its replay against the journal, and the commit of a batch."""
