import sys

from sparkboost.cli.main import main

sys.exit(main())
