"""All that a person can do about live tasks. The pages, the routes and the command line only pass it on."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import dropwhile
from typing import Any

from agora_service.history.bans import BanStore
from agora_service.history.live_runs import LiveRunStore
from agora_service.live.controls.records import (
    AS_WRITTEN,
    Actor,
    Approval,
    Approvals,
    Change,
    Changes,
    Control,
    ControlRequest,
    ControlState,
    KeptSize,
    Scope,
    SizeRole,
    StepBack,
    WaitingSize,
    name_of,
)
from agora_service.live.controls.sizes import DagSizes
from agora_service.live.controls.store import Controls, ControlStore
from agora_service.live.submission import LatestSubmissions, SubmittedTask
from agora_service.live.tasks import opt_out_of
from agora_service.model import ProblemError
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.text.errors import quoted
from agora_service.text.times import parse_deadline
from agora_service.tuning.options import BAN_CAUSES

_Sizes = Mapping[tuple[Scope, SizeRole], KeptSize | None]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ControlDesk:
    """A change returns once it is in effect. Methods block, and raise `ProblemError` and `DatabaseUnavailableError`."""

    database: Database
    settings: Settings
    actor: Actor

    def state(self, scope: Scope) -> ControlState:
        controls = self._store.read()
        nearest, size, aim = controls.nearest(scope), controls.size_of(scope), controls.aim_of(scope.dag)
        mode, within = controls.mode_of(scope), (each for each in controls.by_scope if scope in each.outwards)
        submitted = self._submitted(scope)
        return ControlState(
            **scope._asdict(),
            mode=mode,
            source=nearest.scope.kind if nearest else "default",
            set_by=nearest.set_by if nearest else None,
            set_at=nearest.set_at if nearest else None,
            size=name_of(size) if scope.task and mode in ("pin", "approve") else None,
            config=dict(size.option.config) if size else {},
            goal=aim.goal,
            deadline=aim.deadline,
            own=controls.by_scope.get(scope),
            is_known=scope.dag is None or bool(submitted),
            overruled=_overruled(scope, submitted, size, self._bans),
            controls=[controls.by_scope[each] for each in sorted(within, key=lambda s: (s.dag or "", s.task or ""))],
        )

    def changes(self, scope: Scope, limit: int) -> Changes:
        return Changes(changes=self._store.changes(scope, limit))

    def approvals(self, scope: Scope) -> Approvals:
        return Approvals(approvals=sorted((each.approval for each in self._waiting(scope)), key=_by_saving))

    def set(self, scope: Scope, asked: ControlRequest) -> ControlState:
        _check(scope, asked)
        control = self._control(scope, **asked.model_dump(include={"mode", "goal", "deadline"}))
        sizes = dict(self._newly_pinned(scope, control))
        if asked.size or asked.config:
            known, task_id = self._sizes_of(scope), scope.ref.task
            size = known.named(task_id, asked.size) if asked.size else known.with_config(task_id, asked.config or {})
            sizes[scope, "pinned"] = self._usable(scope, size)
        stated = asked.model_dump(include={"mode", "goal", "deadline"}, exclude_none=True)
        stated |= {"size": name_of(sizes[scope, "pinned"])} if (scope, "pinned") in sizes else {}
        detail = ", ".join(f"{name} {value}" for name, value in stated.items())
        return self._change(scope, "set", detail, {scope: control}, sizes)

    def clear(self, scope: Scope) -> ControlState:
        """Those within it stay."""
        if (control := self._store.read().by_scope.get(scope)) is None:
            return self.state(scope)
        detail = f"was {control.mode}" if control.mode else "had no mode"
        return self._change(scope, "clear", detail, {scope: None}, dict(self._newly_pinned(scope, None)))

    def approve(self, scope: Scope, size: str | None = None) -> ControlState:
        """With `size`, only if that is still the one that waits."""
        waiting = self._one_waiting(scope, size)
        sizes: _Sizes = {(scope, "approved"): waiting.kept, (scope, "waiting"): None}
        return self._change(scope, "approve", waiting.approval.size, {}, sizes)

    def reject(self, scope: Scope, size: str | None = None) -> ControlState:
        """It is banned, so that it does not come back."""
        name = self._one_waiting(scope, size).approval.size
        self._bans.add(scope.history_id, "by_hand", name, None, None)
        return self._change(scope, "reject", name, {}, {(scope, "waiting"): None})

    def undo(self, scope: Scope, to: StepBack) -> ControlState:
        """Under `approve` that size is the approved one. Any other task is pinned to it."""
        controls, known = self._store.read(), self._sizes_of(scope)
        size = self._previous(scope, controls, known) if to == "previous" else None
        if controls.mode_of(scope) == "approve":
            return self._change(scope, "undo", f"approved {name_of(size)}", {}, {(scope, "approved"): size})
        pin = {scope: self._control(scope, mode="pin")}
        return self._change(scope, "undo", f"pinned {name_of(size)}", pin, {(scope, "pinned"): size})

    def ban(self, scope: Scope, size: str) -> ControlState:
        is_pinned = name_of(pinned := self._store.read().size_of(scope)) == size and pinned
        if not is_pinned and self._sizes_of(scope).named(scope.ref.task, size) is None:
            raise ProblemError("The size that is written cannot be banned, since every task may fall back on it.")
        self._bans.add(scope.history_id, "by_hand", size, None, None)
        return self._change(scope, "ban", size, {}, {})

    def unban(self, scope: Scope, size: str) -> ControlState:
        """Also one that went wrong."""
        if not (ids := [ban.id for ban in self._bans.of(scope.history_id) if (ban.option or AS_WRITTEN) == size]):
            raise ProblemError(f"{quoted(scope.name)} has no ban on {quoted(size)}. Its page lists its bans.")
        for ban_id in ids:
            self._bans.lift(scope.history_id, ban_id)
        return self.note_unban(scope, size)

    def note_unban(self, scope: Scope, what: str) -> ControlState:
        return self._change(scope, "unban", what, {}, {})

    @property
    def _store(self) -> ControlStore:
        return ControlStore(self.database)

    @property
    def _bans(self) -> BanStore:
        return BanStore(self.database)

    @property
    def _by(self) -> str:
        return self.actor.name or self.actor.origin

    def _submitted(self, scope: Scope) -> list[SubmittedTask]:
        """Its tasks in its DAG's latest run."""
        latest = LatestSubmissions(self.database).of(scope.dag) if scope.dag else None
        return [task for task in latest.submission.tasks if scope.task in (None, task.id)] if latest else []

    def _sizes_of(self, scope: Scope) -> DagSizes:
        return DagSizes(scope.ref.dag, self.database, self.settings)

    def _control(self, scope: Scope, **fields: Any) -> Control:
        return Control(**scope._asdict(), **fields, set_by=self._by, set_at=datetime.now(UTC))

    def _change(
        self, scope: Scope, action: str, detail: str, controls: Mapping[Scope, Control | None], sizes: _Sizes
    ) -> ControlState:
        who = {"at": datetime.now(UTC), "by": self._by, "origin": self.actor.origin}
        change = Change.model_validate({**scope._asdict(), **who, "action": action, "detail": detail})
        number = self._store.write(change, controls, sizes)
        _log.info("Control of %r by %r: %s, %r.", scope.name, self._by, action, detail)
        self._store.await_effect(number)
        return self.state(scope)

    def _newly_pinned(
        self, scope: Scope, control: Control | None
    ) -> Iterator[tuple[tuple[Scope, SizeRole], KeptSize | None]]:
        """Each task that this control, or the lack of it, comes to pin, with the size that it has now."""
        before = self._store.read()
        others = {each: its for each, its in before.by_scope.items() if each != scope}
        after = Controls(others | ({scope: control} if control else {}))
        if after.mode_of(scope) != "pin" or before.mode_of(scope) == "pin":
            return
        stale = {each for each, role in before.sizes if role == "pinned" and scope in each.outwards}
        yield from (((each, "pinned"), None) for each in stale if before.mode_of(each) != "pin")
        for dag_id in [scope.dag] if scope.dag else LiveRunStore(self.database).dag_ids():
            known = DagSizes(dag_id, self.database, self.settings)
            for task_id in [scope.task] if scope.task else known.latest.tasks if known.latest else ():
                if after.mode_of(task := Scope(dag_id, task_id)) == "pin" and before.mode_of(task) != "pin":
                    yield (task, "pinned"), _present(task, before, known)

    def _previous(self, scope: Scope, controls: Controls, known: DagSizes) -> KeptSize | None:
        present, had = name_of(_present(scope, controls, known)), list(known.had(scope.ref.task))
        if present == AS_WRITTEN and not any(had):
            raise ProblemError(f"{quoted(scope.name)} has had no other size than is written in its recent runs.")
        passed = {present, *(ban.option for ban in self._bans.of(scope.history_id))}
        earlier = list(dropwhile(lambda size: name_of(size) != present, had))
        if not earlier and present != AS_WRITTEN:  # It is pinned to a size that it has yet to run on.
            earlier = had
        return next((size for size in earlier if name_of(size) not in passed), None)

    def _usable(self, scope: Scope, size: KeptSize | None) -> KeptSize | None:
        if size is None:
            return None
        name, demand = quoted(size.option.name), size.option.demand
        for ban in (ban for ban in self._bans.of(scope.history_id) if ban.option == size.option.name):
            raise ProblemError(f"The size {name} {BAN_CAUSES[ban.reason]}. Lift its ban first.")
        for resource, limit in self.settings.capacity.items():
            if demand.get(resource, 0) > limit:
                raise ProblemError(f"The size {name} needs {demand[resource]:g} {resource}, of {limit:g}. Pin less.")
        return size

    def _waiting(self, scope: Scope) -> Iterator[WaitingSize]:
        """A run that was being prepared during a change may have left one that is settled."""
        controls = self._store.read()
        for size in self._store.waiting(scope):
            task = Scope(size.approval.dag, size.approval.task)
            settled = {name_of(controls.size_of(task)), *controls.banned(task)}
            if controls.mode_of(task) == "approve" and size.approval.size not in settled:
                yield size

    def _one_waiting(self, scope: Scope, size: str | None) -> WaitingSize:
        name = quoted(scope.history_id)
        if (waiting := next(self._waiting(scope), None)) is None:
            raise ProblemError(f"No size of {name} waits for approval. The list of approvals has those that do.")
        if size not in (None, waiting.approval.size):
            raise ProblemError(f"What waits for {name} is {quoted(waiting.approval.size)} by now. Look at it again.")
        return waiting


def _check(scope: Scope, asked: ControlRequest) -> None:
    if asked.is_empty:
        raise ProblemError("Give a 'mode': auto, approve, pin, observe or off. A DAG also takes a goal or a deadline.")
    if (asked.size or asked.config) and (asked.mode != "pin" or (asked.size and asked.config)):
        raise ProblemError("A size goes with the mode 'pin'. Give either its name or its settings.")
    if scope.task and (asked.goal or asked.deadline):
        raise ProblemError("A goal or a deadline is a whole DAG's. Leave the task out.")
    if asked.deadline is not None:
        parse_deadline(asked.deadline)


def _overruled(scope: Scope, submitted: list[SubmittedTask], size: KeptSize | None, bans: BanStore) -> str | None:
    if scope.task and submitted and (own := opt_out_of(submitted[0])):
        return own.reason
    if size and any(ban.option == size.option.name for ban in bans.of(scope.history_id)):
        return "that size is banned"
    return None


def _present(scope: Scope, controls: Controls, known: DagSizes) -> KeptSize | None:
    return next(known.had(scope.ref.task), None) if controls.mode_of(scope) == "auto" else controls.size_of(scope)


def _by_saving(approval: Approval) -> tuple[str, float]:
    return approval.cost_unit, -(approval.saving or 0.0)
