#!/usr/bin/env python
"""The `mirrorplane` command, for a checkout."""

from controlplane.cli import main

if __name__ == "__main__":
    main()
