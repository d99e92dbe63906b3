"""Small programs that `spawn` runs with `python -I -S`. Those that a command waits for start at once.

They are then the top-level package `scripts`, so they import nothing of treadle's but each other.
"""

MARKER = "TREADLE_COMMAND_ID"
"""Names a command in the variables of all its processes, where they can be found in no surer way."""
