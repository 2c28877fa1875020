"""`python -m detlint`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the working folder first on the path, where the user's `random.py` or `click.py` would be run as ours.
    if sys.path and sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

    from detlint.cli import main

    main(prog_name="detlint")
