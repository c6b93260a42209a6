"""Corral and its peers on the same work. Run `python -m benchmarks --help` in the checkout.

Each `with_*` module is one system, and has:

    WORKERS       a command for each worker to start
    install()     creates the system's own tables, if it has any
    start(load)   enqueues the work, and may return a function that waits for its bookkeeping
"""
