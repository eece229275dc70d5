"""The executor side: Arrow to arrays, the shard store and the task functions."""
