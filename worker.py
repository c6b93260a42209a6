"""`python worker.py [--processes N]`: the workers of the app that CORRAL_APP or --app names."""

import sys

from corral.starter.cli import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])
