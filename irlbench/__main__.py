"""`python -m irlbench`"""

import sys

from irlbench.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
