"""Corral's records in the app's database. They are the facts; Temporal holds only control flow."""
