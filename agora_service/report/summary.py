"""What the terminal and the pages both say of a whole plan."""

from agora_service.model import Plan


def has_costs(plan: Plan) -> bool:
    return bool(plan.cost or (plan.baseline and plan.baseline.cost))


def plan_quality(plan: Plan) -> str:
    if plan.status == "optimal":
        quality = "Proved optimal"
    elif plan.objective is not None and plan.lower_bound is not None and plan.lower_bound > -1:
        quality = f"At most {max(0.0, (1 + plan.objective) / (1 + plan.lower_bound) - 1):.1%} from optimal"
    else:
        quality = "Not proved optimal"
    return f"{quality} (solver {plan.solver}, {plan.solve_time_s:.1f} s)."
