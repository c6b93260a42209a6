"""Corral's apps, with default options wherever the scenario does not name one.

Each feature has a module of its own, so that a checkout which lacks one can still run the others.
"""
