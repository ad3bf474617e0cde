"""Turns a task's profile into its options: which clusters to offer, what fits on them, and what they cost."""

from agora_service.sizing.billing import Bill
from agora_service.sizing.catalogue import Catalogue
from agora_service.sizing.evidence import Evidence
from agora_service.sizing.layouts import Layout
from agora_service.sizing.options import SizedTask, size_task
from agora_service.sizing.prices import MAX_PRICES, Price, catalogue_for
from agora_service.sizing.profile import MeasuredRun, Profile, Size
from agora_service.sizing.runs import predict_from_runs
from agora_service.sizing.settings import SizingSettings

__all__ = [
    "MAX_PRICES",
    "Bill",
    "Catalogue",
    "Evidence",
    "Layout",
    "MeasuredRun",
    "Price",
    "Profile",
    "Size",
    "SizedTask",
    "SizingSettings",
    "catalogue_for",
    "predict_from_runs",
    "size_task",
]
