"""The lists that a bulk run can go over: selects, iterables and files."""
