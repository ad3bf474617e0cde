"""Where trained models are kept: the user's own, and those that ship with AGORA."""

import os
from importlib.resources import files
from pathlib import Path

from platformdirs import user_data_path

from agora_service.formats.writing import check_writable, write_whole
from agora_service.learned.trained import MAX_BYTES, TrainedModel
from agora_service.model import ProblemError


def model_path(name: str) -> Path:
    """Where the user's own model of this name is, if there is one."""
    chosen = os.environ.get("AGORA_MODELS", "").strip()
    folder = Path(chosen).expanduser() if chosen else user_data_path("agora", appauthor=False) / "models"
    return folder / f"{name}.npz"


def load_model(name: str) -> TrainedModel:
    """Return the user's own model, or else the one that ships. A method that ships none gets one without arrays."""
    path = model_path(name)
    try:
        with path.open("rb") as file:
            return TrainedModel.from_bytes(name, file.read(MAX_BYTES), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return shipped_model(name)
    except OSError as error:
        raise ProblemError(f"Cannot read {path}: {error.strerror}. Mend that, or change AGORA_MODELS.") from error


def shipped_model(name: str) -> TrainedModel:
    file = files("agora_service.learned") / "models" / f"{name}.npz"
    return TrainedModel.from_bytes(name, file.read_bytes(), str(file)) if file.is_file() else TrainedModel(name, {})


def place_for_model(name: str, out: Path | None = None) -> Path:
    """Return `out`, or else the place from which the model is loaded, once it is known that it can be written."""
    path = out or model_path(name)
    if out is None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ProblemError(f"Cannot make {path.parent}: {error.strerror}. Change AGORA_MODELS.") from error
    check_writable(path)
    return path


def save_model(model: TrainedModel, out: Path | None = None) -> None:
    write_whole(place_for_model(model.name, out), model.to_bytes())
