"""Counts how often each line of tenantry runs, to find work that grows faster than its input."""

import sys
from collections import Counter
from pathlib import Path

import tenantry

_COUNTED = str(Path(tenantry.__file__).parent)


def steps_of(work, counted=_COUNTED):
    """Calls `work`, and returns how often it ran each line, by file and number."""
    steps = Counter()

    def count(frame, event, _):
        if event == "line":
            steps[frame.f_code.co_filename, frame.f_lineno] += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(lambda frame, *_: count if frame.f_code.co_filename.startswith(counted) else None)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return steps


def superlinear(prepare, size=8, counted=_COUNTED):
    """Names the lines whose work grows faster than the input that `prepare(size)` makes.

    `prepare` returns the work to count. At four times the size, a line may run six times as often,
    where the square would be sixteen. Each line is judged alone, so a cheap inner loop shows at
    sizes at which it costs nothing yet. One that runs only a few times for each item passes,
    with more room if it is part of an index that small inputs do without.
    """
    large = 4 * size
    before, after = (steps_of(prepare(each), counted) for each in (size, large))
    return [
        f"{file}:{line}: {before[file, line]} -> {steps}"
        for (file, line), steps in after.most_common()
        if steps > 6 * before[file, line] + large * large // (5 if before[file, line] else 2)
    ]
