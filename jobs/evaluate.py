"""`spark-submit jobs/evaluate.py ARGS` is `sparkboost evaluate ARGS` on the submitted cluster."""

import sys

from sparkboost.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
