"""Lets `python -m mien` stand for the `mien` command."""

import sys

from mien.cli.main import main

sys.exit(main())
