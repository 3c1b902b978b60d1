import os
import socket

import pytest
from hypothesis import settings
from servers import start_prefect_server
from support import SAMPLE_DIRECTORY, clean_posts, read_posts

from crisisflow.environment import LOW_SPIN_COUNT, set_environment_defaults

# The tests of each of these directories share a trained workspace. The longest is first.
WORKSPACE_GROUPS = ("demo", "operations")
SERVER_VARIABLES = (
    "MLFLOW_TRACKING_URI",
    "PREFECT_API_URL",
    "PREFECT_API_AUTH_STRING",
    "CRISISFLOW_WEBHOOK",
)

set_environment_defaults(LOW_SPIN_COUNT)
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core
    set_environment_defaults({"OMP_NUM_THREADS": "1"})
for name in SERVER_VARIABLES:  # no test may reach a developer's own servers
    os.environ.pop(name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=500)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send tests that share fixtures to one xdist worker, and schedule the longest groups first."""
    for item in items:
        directory_name = item.path.parent.name
        if directory_name not in WORKSPACE_GROUPS:
            item.add_marker(pytest.mark.xdist_group(f"{directory_name}-{item.path.stem}"))
        elif not item.get_closest_marker("slow"):  # a slow test is long enough to be its own group
            item.add_marker(pytest.mark.xdist_group(directory_name))
    items.sort(key=get_schedule_rank)


def get_schedule_rank(item):
    order = [*WORKSPACE_GROUPS, "integration", "upgrades", "models"]
    directory_name = item.path.parent.name
    return order.index(directory_name) if directory_name in order else len(order)


@pytest.fixture(scope="session", autouse=True)
def prefect_home(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefect")
    os.environ["PREFECT_HOME"] = str(directory)
    return directory


@pytest.fixture(scope="session")
def prefect_variables(prefect_home):
    """The environment variables that select the session's Prefect server."""
    with start_prefect_server(prefect_home) as (_, api_url, auth_string):
        yield {"PREFECT_API_URL": api_url, "PREFECT_API_AUTH_STRING": auth_string}


@pytest.fixture
def shared_prefect_server(prefect_variables, monkeypatch):
    """Make subprocesses use the session's Prefect server, instead of starting one each."""
    for name, value in prefect_variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def no_network(monkeypatch):
    """Fail the test if this process connects or listens, as it would if a guard were broken."""

    def fail(*arguments, **_):
        pytest.fail(f"unexpected network access: {arguments}")

    resolve = socket.getaddrinfo

    def resolve_numeric_host(host, port, family=0, type=0, proto=0, flags=0):
        return resolve(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_numeric_host)
    monkeypatch.setattr(socket, "create_server", fail)
    monkeypatch.setattr(socket.socket, "connect", fail)


@pytest.fixture(scope="session")
def sample_posts():
    return clean_posts(
        read_posts(SAMPLE_DIRECTORY, "crisislex", "crisismmd", "humaid", "kaggle", "messages")
    )
