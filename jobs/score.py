"""`spark-submit jobs/score.py ARGS` is `sparkboost score ARGS` on the submitted cluster."""

import sys

from sparkboost.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
