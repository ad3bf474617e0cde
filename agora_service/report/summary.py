"""What the terminal and the pages both say of a whole plan."""

import math

from agora_service.model import Plan

SAFE_CHANCE = 0.9
"""A deadline that is less likely to be met is at risk."""


def has_costs(plan: Plan) -> bool:
    return bool(plan.cost or (plan.baseline and plan.baseline.cost))


def plan_quality(plan: Plan) -> str:
    if plan.status == "optimal":
        quality = "Proved optimal"
    elif plan.objective is not None and plan.lower_bound is not None and plan.lower_bound > -1:
        gap_per_mille = round(1000 * ((1 + plan.objective) / (1 + plan.lower_bound) - 1), 6)
        quality = f"At most {max(math.ceil(gap_per_mille), 1) / 1000:.1%} from optimal"
    else:
        quality = "Not proved optimal"
    return f"{quality} (solver {plan.solver}, {plan.solve_time_s:.1f} s)."
