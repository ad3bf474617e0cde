"""The `agora` connection type, which keeps the service's address and token with Airflow's other secrets."""

from typing import Any

from agora_airflow import compat
from agora_airflow.client import Client, ServiceError
from agora_airflow.settings import DEFAULT_CONN_ID, settings_of


class AgoraHook(compat.airflow().BaseHook):  # type: ignore[misc]
    """Gives the connection its form and its Test button."""

    conn_type = "agora"
    conn_name_attr = "agora_conn_id"
    default_conn_name = DEFAULT_CONN_ID
    hook_name = "AGORA"

    def __init__(self, agora_conn_id: str = DEFAULT_CONN_ID) -> None:
        super().__init__()
        self.agora_conn_id = agora_conn_id

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {
            "hidden_fields": ["login", "schema", "port", "extra"],
            "relabeling": {"host": "URL", "password": "API token"},
            "placeholders": {"host": "http://127.0.0.1:8700"},
        }

    def test_connection(self) -> tuple[bool, str]:
        try:
            info = Client(settings_of(self.get_connection(self.agora_conn_id))).info()
        except (ServiceError, ValueError) as error:
            return False, str(error)
        return True, f"Reached AGORA {info.get('version')}."
