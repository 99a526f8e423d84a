"""What a run reports: events, progress and `metrics.jsonl`.

Import its modules by their full names, so that `logging` always means the standard library's.
"""
