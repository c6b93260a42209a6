"""Faster ways to the same result. Each declines wherever the result could differ."""
