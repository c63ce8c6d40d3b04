"""``python -m deltapes``."""

import sys

from deltapes.cli import start

if __name__ == "__main__":
    sys.exit(start())
