"""Corral and its peers on the same work. Run `python -m benchmarks --help` in the checkout.

`scenarios` says what is measured. `rounds` lets the systems take turns, each on a `rig` of its own,
whose `driver` process imports one module: a `with_*` peer, or one of `with_corral`. It has:

    WORKERS         a command for each worker to start
    install()       creates the system's own tables, if it has any
    measure(load)   does the work once, checks the result, and gives its figures
    warm_up(load)   optional; takes the place of the small untimed run before the first round
"""
