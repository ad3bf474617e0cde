"""`/calibrations`: what `agora calibrate` asks of the service. The command itself triggers the runs."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, status
from fastapi.concurrency import run_in_threadpool

from agora_service.api.bodies import read_as
from agora_service.api.errors import refusals
from agora_service.api.v1 import found_run
from agora_service.dispatch import RunKey
from agora_service.live.calibration import Measurement, Proposal, Registration, Registrations
from agora_service.live.replica import Replica
from agora_service.storage.database import Database

PATH = "/calibrations"


def make_router(replica: Replica, database: Database) -> APIRouter:
    registrations = Registrations(database)
    router = APIRouter(prefix=PATH, tags=["Calibration"], responses=refusals(503))

    @router.get("/{dag_id}", operation_id="propose_calibration", responses=refusals(422))
    def propose(dag_id: str, max_cost: Annotated[float | None, Query(allow_inf_nan=False)] = None) -> Proposal:
        """See the sizes that a run of this DAG would learn most from, and its cost. Nothing is stored."""
        return replica.live.propose_calibration(dag_id, max_cost)

    @router.post("", operation_id="register_calibration", status_code=status.HTTP_204_NO_CONTENT)
    async def register(request: Request) -> None:
        """Have a run take these sizes, if it begins within ten minutes. Sending it again renews it."""
        await run_in_threadpool(registrations.add, await read_as(Registration, request), time.time())

    @router.get("/{dag_id}/{run_id}", operation_id="read_calibration", responses=refusals(own={404: "No such run."}))
    def read(dag_id: str, run_id: str) -> Measurement:
        """See what a run has measured and cost."""
        live = replica.live
        return live.measure(found_run(live.status(RunKey(dag_id, run_id))))

    @router.delete("/{dag_id}/{run_id}", operation_id="withdraw_calibration", status_code=status.HTTP_204_NO_CONTENT)
    def withdraw(dag_id: str, run_id: str) -> None:
        """Withdraw a registration. Unless its run has begun, that runs as written."""
        registrations.remove(RunKey(dag_id, run_id))

    return router
