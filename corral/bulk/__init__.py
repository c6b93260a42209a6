"""Bulk runs: taking the list, working through a range of it, and dry runs."""
