"""``python -m deltapes``."""

import sys

from deltapes.cli import main

if __name__ == "__main__":
    sys.exit(main())
