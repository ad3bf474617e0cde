"""Replays plans under uncertain runtimes. Whatever comes out of here is simulated, and is to be labelled so."""

from agora_service.simulate.risk import DagRisk, Odds, Risk, assess_risk

__all__ = ["DagRisk", "Odds", "Risk", "assess_risk"]
