"""The Pipeline stages: Params, schema checks, estimators, models and persistence."""
