"""Schedulers that learn, each behind the interface of a solver, a policy or a predictor."""
