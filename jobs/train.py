"""`spark-submit jobs/train.py ARGS` is `sparkboost train ARGS` on the submitted cluster."""

import sys

from sparkboost.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
