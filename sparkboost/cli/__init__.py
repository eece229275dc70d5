"""The `sparkboost` command and the programs behind `jobs/`."""
