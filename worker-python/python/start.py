"""Entry point: `start.py fork [PACKAGE...]` makes spares by forking, and `start.py once` is a spare."""

import sys

# Whatever is loaded by now would also be loaded under `python -c`.
LOADED_AT_START = frozenset(sys.modules)

if __name__ == "__main__":
    from _heimdall import spare

    spare.main(sys.argv[1] == "fork", sys.argv[2:], LOADED_AT_START)
