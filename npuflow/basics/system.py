"""Which system this is, for the few places where Windows needs another way."""

import sys


def is_windows() -> bool:
    return sys.platform == "win32"
