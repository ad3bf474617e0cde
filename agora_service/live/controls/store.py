"""The controls in the database, and a copy of them that answers without it."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Table, delete, insert, select, true, update

from agora_service.dispatch import Aim, ControlMode
from agora_service.history.bans import BanStore
from agora_service.history.queries import history_key
from agora_service.live.controls.records import Change, Control, KeptSize, Scope, Scoped, SizeRole, WaitingSize
from agora_service.storage.database import Database
from agora_service.storage.documents import Now
from agora_service.storage.tables import control_changes, controls, key_of, leader, submissions, task_sizes

ROLE_IN: Mapping[ControlMode, SizeRole] = {"pin": "pinned", "approve": "approved"}

_NO_NAME = key_of("")
_EFFECT_S, _LOOK_S = 5.0, 0.05


class _SizeRow(Scoped):
    size: KeptSize


@dataclass(frozen=True)
class Controls:
    """As they were at one time."""

    by_scope: Mapping[Scope, Control] = field(default_factory=dict)
    sizes: Mapping[tuple[Scope, SizeRole], KeptSize] = field(default_factory=dict)
    bans: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Those by hand, by the key of their task's history."""

    @property
    def digest(self) -> str:
        """Of all but the bans."""
        sizes = (f"{key} {size.model_dump_json()}" for key, size in self.sizes.items())
        return key_of(*sorted(control.model_dump_json() for control in self.by_scope.values()), *sorted(sizes))

    def nearest(self, scope: Scope) -> Control | None:
        """Of those that give a mode."""
        return next((control for control in self._around(scope) if control.mode), None)

    def mode_of(self, scope: Scope) -> ControlMode:
        return (control.mode if (control := self.nearest(scope)) else None) or "auto"

    def size_of(self, scope: Scope) -> KeptSize | None:
        return self.sizes.get((scope, role)) if (role := ROLE_IN.get(self.mode_of(scope))) else None

    def aim_of(self, dag_id: str | None) -> Aim:
        around = self._around(Scope(dag_id))
        goal = next((control.goal for control in around if control.goal), None)
        return Aim(goal, next((control.deadline for control in around if control.deadline), None))

    def banned(self, scope: Scope) -> frozenset[str]:
        return self.bans.get(history_key(scope.history_id), frozenset()) if self.bans else frozenset()

    def _around(self, scope: Scope) -> list[Control]:
        return [self.by_scope[each] for each in scope.outwards if each in self.by_scope] if self.by_scope else []


class ControlStore:
    """Its methods raise `DatabaseUnavailableError`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> Controls:
        return Controls(*self._read(None), BanStore(self._database).by_hand())

    def of_dag(self, dag_id: str) -> Controls:
        """Without bans, which a preparation reads with each task's others."""
        return Controls(*self._read([key_of(dag_id), _NO_NAME]))

    def write(
        self,
        change: Change,
        set_: Mapping[Scope, Control | None],
        sizes: Mapping[tuple[Scope, SizeRole], KeptSize | None],
    ) -> int:
        """None removes an item. Return the change's number."""
        with self._database.transaction() as connection:
            for scope, control in set_.items():
                self._put(connection, controls, _keys_of(scope), control)
            for (scope, role), size in sizes.items():
                row = size and _SizeRow(dag=scope.dag, task=scope.task, size=size)
                self._put(connection, task_sizes, _keys_of(scope) | {"role": role}, row)
            # Its DAGs' next runs are prepared again now, and not at midnight.
            of_dag = submissions.c.dag_key == key_of(change.dag) if change.dag else true()
            connection.execute(update(submissions).where(of_dag).values(checked_at=0))
            recorded = _keys_of(change.scope) | {"is_in_effect": False, "content": change.model_dump(mode="json")}
            return int(connection.scalar(insert(control_changes).returning(control_changes.c.number), recorded))

    def await_effect(self, number: int) -> None:
        """Until the leader has taken the change in, if there is one. Any later leader reads it before it admits."""
        is_led = select(leader).where(leader.c.lease_ends_at > Now()).exists()
        is_pending = select(control_changes.c.number).filter_by(number=number, is_in_effect=False).where(is_led)
        until = time.monotonic() + _EFFECT_S
        while time.monotonic() < until:
            with self._database.reading() as connection:
                if connection.scalar(is_pending) is None:
                    return
            time.sleep(_LOOK_S)

    def not_in_effect(self) -> set[int]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(control_changes.c.number).filter_by(is_in_effect=False)))

    def mark_in_effect(self, numbers: Collection[int]) -> None:
        with self._database.transaction() as connection:
            mark = update(control_changes).where(control_changes.c.number.in_(numbers)).values(is_in_effect=True)
            connection.execute(mark)

    def changes(self, scope: Scope, limit: int) -> list[Change]:
        """Those within the scope, and the wider ones that bear on it. Newest first."""
        query = select(control_changes.c.content).order_by(control_changes.c.number.desc()).limit(limit)
        with self._database.reading() as connection:
            return list(map(Change.model_validate, connection.scalars(query.where(*_near(control_changes, scope)))))

    def waiting(self, scope: Scope) -> list[WaitingSize]:
        query = select(task_sizes.c.content).where(task_sizes.c.role == "waiting", *_near(task_sizes, scope))
        with self._database.reading() as connection:
            return list(map(WaitingSize.model_validate, connection.scalars(query)))

    def set_waiting(self, dag_id: str, sizes: Iterable[WaitingSize]) -> None:
        """In place of all that waited for this DAG's tasks."""
        with self._database.transaction() as connection:
            connection.execute(delete(task_sizes).filter_by(dag_key=key_of(dag_id), role="waiting"))
            for size in sizes:
                keys = _keys_of(Scope(dag_id, size.approval.task)) | {"role": "waiting"}
                self._put(connection, task_sizes, keys, size)

    def _read(self, dag_keys: list[str] | None) -> tuple[dict[Scope, Control], dict[tuple[Scope, SizeRole], KeptSize]]:
        def rows_of(table: Table) -> ColumnElement[bool]:
            return true() if dag_keys is None else table.c.dag_key.in_(dag_keys)

        kept = select(task_sizes.c.role, task_sizes.c.content).where(task_sizes.c.role != "waiting")
        with self._database.reading() as connection:
            stored = connection.scalars(select(controls.c.content).where(rows_of(controls))).all()
            rows = connection.execute(kept.where(rows_of(task_sizes))).all() if stored or dag_keys is None else []
        sizes = ((_SizeRow.model_validate(content), role) for role, content in rows)
        by_scope = {control.scope: control for control in map(Control.model_validate, stored)}
        return by_scope, {(row.scope, role): row.size for row, role in sizes}

    def _put(self, connection: Connection, table: Table, keys: Mapping[str, str], item: BaseModel | None) -> None:
        if item is None:
            connection.execute(delete(table).filter_by(**keys))
            return
        content = {"content": item.model_dump(mode="json")}
        upsert = self._database.insert(table).on_conflict_do_update(index_elements=list(keys), set_=content)
        connection.execute(upsert, {**keys, **content})


def _keys_of(scope: Scope) -> dict[str, str]:
    return {"dag_key": key_of(scope.dag or ""), "task_key": key_of(scope.task or "")}


def _near(table: Table, scope: Scope) -> list[ColumnElement[bool]]:
    named = ((table.c.dag_key, scope.dag), (table.c.task_key, scope.task))
    return [column.in_([key_of(name), _NO_NAME]) for column, name in named if name]
