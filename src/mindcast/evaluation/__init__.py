"""Evaluation plans, the model runner, metrics, findings, external validation and backtests."""
