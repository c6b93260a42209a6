"""The `corral` command, and the demo that it can run."""
