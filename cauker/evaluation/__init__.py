"""Score a frozen encoder on labelled datasets."""

from cauker.evaluation.benchmark import evaluate, evaluate_reference
from cauker.evaluation.probe import Probe

__all__ = ["Probe", "evaluate", "evaluate_reference"]
