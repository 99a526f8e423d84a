"""What a run reports: events, progress and `metrics.jsonl`."""
