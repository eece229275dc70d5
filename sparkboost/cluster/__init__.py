"""The driver side: a DataFrame to shards, one job per step, recovery and checkpoints."""
