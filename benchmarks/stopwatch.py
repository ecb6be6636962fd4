"""python stopwatch.py FILE COMMAND...: writes the command's seconds, peak bytes and exit status.

This is a small process of its own, because a child's peak memory starts from its parent's.
"""

import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, resources = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds = time.perf_counter() - start
    peak = resources.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    Path(sys.argv[1]).write_text(str([seconds, peak, os.waitstatus_to_exitcode(status)]))
