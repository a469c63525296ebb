"""Saves most of the time of each short Python process that a test project starts.

That time goes to loading modules, and to looking for garbage among them.
"""

import atexit
import gc

import forks

gc.disable()
atexit.register(gc.freeze)
forks.hand_over()
