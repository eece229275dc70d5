"""The driver program of `sparkboost submit`: the `sparkboost` command, under spark-submit."""

import sys

from sparkboost.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
