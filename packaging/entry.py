"""Entry point of the standalone program."""

import sys

from wormtrail.app.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
