"""Made-up tasks for the benchmarks of big PRDs."""

# Each task's file says when its agent finished.
TASK_AGENT = 'mkdir -p done; date +%s.%N > "done/$TREADLE_TASK_ID"'


def tasks(count, *, chained):
    """Eight lines of YAML each, where they are chained."""
    return [
        {
            "id": f"t{number}",
            "title": f"Write part {number}",
            "description": f"Part {number} of the importer reads one more kind of record, and says which "
            "line is wrong when it cannot. It must leave the other parts as they are.",
            "acceptance_criteria": [{"run": f"test -s done/t{number}"}],
            **({"depends_on": [f"t{number - 1}"]} if chained and number else {}),
        }
        for number in range(count)
    ]
