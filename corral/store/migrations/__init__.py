"""The steps from no tables to the present ones. A released step never changes."""
