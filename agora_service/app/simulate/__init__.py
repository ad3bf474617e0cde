"""Replays a trace, a problem file or the service's own history under a policy, beside Airflow's order."""

from agora_service.app.simulate.files import open_workload
from agora_service.app.simulate.workload import Workload

__all__ = ["Workload", "open_workload"]
