import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT


def requirements_in(name):
    for line in (ROOT / "constraints" / name).read_text().splitlines():
        if line.startswith("-r "):
            yield from requirements_in(line.removeprefix("-r "))
        elif text := line.partition("#")[0].strip():
            yield Requirement(text)


def dependencies_of(folder, extra=None):
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    return [
        Requirement(line) for line in project["dependencies"] + project.get("optional-dependencies", {}).get(extra, [])
    ]


@pytest.mark.parametrize(
    ("constraints", "wanted"),
    [
        ("service.txt", dependencies_of(ROOT, "dev")),
        ("airflow3.txt", [*requirements_in("airflow3.in"), *dependencies_of(ROOT / "airflow_plugin")]),
        ("airflow2.txt", [*requirements_in("airflow2.in"), *dependencies_of(ROOT / "airflow_plugin")]),
        ("spark.txt", [*requirements_in("spark.in")]),
    ],
    ids=["service", "airflow3", "airflow2", "spark"],
)
def test_every_dependency_is_pinned_to_a_version_that_it_allows(constraints, wanted):
    pins = {pin.name: str(pin.specifier).removeprefix("==") for pin in requirements_in(constraints)}

    for requirement in wanted:
        version = pins.get(canonicalize_name(requirement.name))
        assert version, f"{requirement} has no pin; run `make constraints`"
        assert version in requirement.specifier, f"{requirement} is pinned to {version}; run `make constraints`"
