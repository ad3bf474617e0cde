import pytest

from agora_service.model import ProblemError
from agora_service.settings import SettingsError, load_settings, parse_capacity


@pytest.fixture(autouse=True)
def _no_inherited_settings(monkeypatch):
    for name in ("AGORA_API_TOKEN", "AGORA_API_TOKEN_FILE", "AGORA_CAPACITY"):
        monkeypatch.delenv(name, raising=False)


def test_a_token_file_may_be_saved_by_any_editor(tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    monkeypatch.setenv("AGORA_API_TOKEN_FILE", str(tmp_path / "token"))
    settings = load_settings()
    assert settings.api_token.get_secret_value() == "sesame"
    assert "sesame" not in repr(settings)


def test_a_missing_token_file_never_means_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("AGORA_API_TOKEN_FILE", str(tmp_path / "token"))
    with pytest.raises(SettingsError, match="missing, unreadable or empty"):
        load_settings()


def test_a_dag_that_says_nothing_saves_cost_at_the_services_confidence(monkeypatch):
    assert (load_settings().goal, load_settings().confidence) == ("cost", 0.98)
    monkeypatch.setenv("AGORA_CONFIDENCE", "90%")
    assert load_settings().confidence == 0.9
    monkeypatch.setenv("AGORA_CONFIDENCE", "98")
    with pytest.raises(SettingsError, match=r"AGORA_CONFIDENCE: .*0\.98"):
        load_settings()


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("AGORA_CAPACITY", "plenty")
    with pytest.raises(SettingsError, match="AGORA_CAPACITY: Cannot read"):
        load_settings()


@pytest.mark.parametrize(
    "text", ["vcpus=8,memory_gb=1.5", " vcpus = 8, memory_gb=1.5,", '{"vcpus": 8, "memory_gb": 1.5}']
)
def test_pairs_and_json_mean_the_same(text):
    assert parse_capacity(text) == {"vcpus": 8, "memory_gb": 1.5}


@pytest.mark.parametrize("text", ["8", "vcpus", "=8", "vcpus=-1", "vcpus=nan", "vcpus=1,5", '{"vcpus": true}', "{"])
def test_anything_else_gets_an_example(text):
    with pytest.raises(ProblemError, match="as in vcpus=8"):
        parse_capacity(text)


@pytest.mark.parametrize("text", ["gpu", "gpu=0", "gpu=1.5"])
def test_a_pool_has_whole_slots(monkeypatch, text):
    monkeypatch.setenv("AGORA_POOLS", "warehouse=2, gpu=1")
    assert load_settings().pools == {"warehouse": 2, "gpu": 1}
    monkeypatch.setenv("AGORA_POOLS", text)
    with pytest.raises(SettingsError, match=r"AGORA_POOLS: .*whole slots"):
        load_settings()
