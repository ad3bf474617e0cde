"""What can go wrong between us and Airflow."""


class AirflowError(Exception):
    """Airflow cannot be read. The message names the cause and the fix, and never holds a credential."""


class RefusedError(AirflowError):
    """One request failed, while others may still succeed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
