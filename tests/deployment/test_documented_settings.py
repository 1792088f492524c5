"""The compose file and the manual have all that the source reads and needs."""

import re
from pathlib import Path

import yaml
from temporalio.api.enums.v1 import IndexedValueType

from perdure.worker.search_attributes import ATTRIBUTES
from perdure.worker.settings import WorkerSettings

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/reference/deployment.md").read_text()
OF_WORKERS = {f"PERDURE_{name.upper()}" for name in WorkerSettings.model_fields}


def settings_in(pattern):
    source = "".join(file.read_text() for file in (ROOT / "perdure").glob(pattern))
    return set(re.findall(r"\bPERDURE_[A-Z_]*[A-Z]\b", source))


def passed_on(service):
    """The variables that a service takes from the shell, with or without a default."""
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    return {
        name
        for name, value in services[service]["environment"].items()
        if name.startswith("PERDURE_") and (value is None or str(value).startswith(f"${{{name}:"))
    }


def test_the_compose_file_passes_each_setting_to_the_service_that_reads_it():
    of_gateways = settings_in("gateway/**/*.py")
    assert passed_on("worker") == (settings_in("**/*.py") | OF_WORKERS) - of_gateways
    assert passed_on("gateway") == settings_in("client/**/*.py") | of_gateways


def test_the_manual_has_each_setting():
    assert not {name for name in settings_in("**/*.py") | OF_WORKERS if f"`{name}`" not in MANUAL}


def test_the_manual_has_each_search_attribute_that_temporal_cloud_needs():
    section = MANUAL.partition("## Temporal Cloud")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(\w+)` \| (\w+) \|", section, re.MULTILINE)
    assert {name: kind.upper() for name, kind in listed} == {
        name: IndexedValueType.Name(kind).removeprefix("INDEXED_VALUE_TYPE_").replace("_", "")
        for name, kind in ATTRIBUTES.items()
    }
