"""Static checks of infra/, which need no Docker. infra/check_locally.py runs the services."""

import inspect
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from crisisflow.environment import TELEMETRY_OPT_OUTS

INFRA_DIRECTORY = Path(__file__).parents[1] / "infra"
SERVICES = YAML(typ="safe").load(INFRA_DIRECTORY / "compose.yaml")["services"]
DEPLOYMENTS = YAML(typ="safe").load(INFRA_DIRECTORY / "prefect.yaml")["deployments"]


def read_dockerfile_arguments(name):
    text = (INFRA_DIRECTORY / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", " ")
    return re.findall(rf"^{name} (.*)", text, re.MULTILINE)


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert not any("network_mode" in service for service in SERVICES.values())


def test_no_secret_has_a_default():
    example = (INFRA_DIRECTORY / ".env.example").read_text(encoding="utf-8").splitlines()
    secrets = [
        value
        for service in SERVICES.values()
        for name, value in service["environment"].items()
        if re.search("PASSWORD|KEY|AUTH", name)
    ]
    assert secrets
    for value in secrets:
        required_variable = re.fullmatch(r"\$\{(\w+):\?[^}]+\}", value)
        assert required_variable, value
        assert f"{required_variable[1]}=" in example
    assert "PREFECT_SERVER_API_AUTH_STRING" in SERVICES["prefect"]["environment"]


def test_image_does_not_run_as_root():
    assert read_dockerfile_arguments("USER") == ["crisisflow"]
    assert not any("user" in service for service in SERVICES.values())


def test_images_are_pinned():
    images = [service["image"] for service in SERVICES.values() if "image" in service]
    assert all(
        re.search(r":\d+\.\d+", image) for image in images + read_dockerfile_arguments("FROM")
    )


def test_telemetry_is_disabled():
    variables = dict(
        pair.split("=") for pair in shlex.split(" ".join(read_dockerfile_arguments("ENV")))
    )
    assert variables.items() >= TELEMETRY_OPT_OUTS.items()
    assert "-master.telemetry=false" in SERVICES["s3"]["command"].split()


@pytest.mark.parametrize("deployment", DEPLOYMENTS, ids=lambda deployment: deployment["name"])
def test_deployment_matches_flow_signature_and_limits_concurrency(deployment):
    module, _, name = deployment["entrypoint"].rpartition(".")
    flow = getattr(import_module(module), name)
    parameters = deployment["parameters"]
    inspect.signature(flow.fn).bind(**parameters)
    flow.validate_parameters(parameters)
    assert any(mount.endswith(f":{parameters['root']}") for mount in SERVICES["worker"]["volumes"])
    assert set(re.findall(r"\$(\w+)", str(deployment))) <= set(SERVICES["setup"]["environment"])
    assert deployment["concurrency_limit"] == {"limit": 1, "collision_strategy": "CANCEL_NEW"}
