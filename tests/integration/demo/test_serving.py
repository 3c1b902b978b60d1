"""`crisisflow serve` and `mlflow models serve`, as processes on loopback."""

import pytest
import requests
from servers import start_http_server
from support import wait_until
from workspaces import run_cli

import crisisflow
from crisisflow.registry.client import MlflowRegistry

TEXT = "The river burst its banks, we need boats"
POST_ID = 1234567890123456789
TOKEN = "a-token-for-the-tests"
REQUEST_TIMEOUT_SECONDS = 60


def send_get(url, **options):
    return requests.get(url, timeout=REQUEST_TIMEOUT_SECONDS, **options)


def send_post(url, **options):
    return requests.post(url, timeout=REQUEST_TIMEOUT_SECONDS, **options)


@pytest.fixture(scope="module")
def server_url(workspace):
    with start_http_server(workspace, "crisisflow", "serve") as (_, url):
        yield url


def test_response_has_the_version_and_matches_the_python_api(server_url, workspace):
    posts = [{"id": POST_ID, "text": TEXT}, "Flood \ud83d", {"id": "007"}]
    body = send_post(f"{server_url}/predict", json={"posts": posts}).json()
    complete, truncated, empty = body.pop("predictions")
    assert body == {"model": "triage", "version": "1"}
    expected = crisisflow.load("triage", workspace).predict(TEXT).iloc[0].drop(["text", "error"])
    assert complete == {"id": POST_ID, **expected, "error": None}
    assert truncated["error"] is None
    assert (empty["id"], empty["error"]) == ("007", "no text")


def test_openapi_page_references_no_other_host(server_url):
    assert "http" not in send_get(f"{server_url}/docs").text
    assert set(send_get(f"{server_url}/openapi.json").json()["paths"]) == {"/predict", "/health"}


def test_unknown_host_header_is_rejected(server_url):
    assert send_get(f"{server_url}/health", headers={"Host": "example.org"}).status_code == 400


@pytest.mark.parametrize(
    ("request_options", "status_code", "message"),
    [
        ({"json": {"posts": ["a"] * 1001}}, 422, "at most 1000"),
        ({"json": ["a"]}, 422, '{"posts": [...]}'),
        ({"data": b" " * (32 * 10**6 + 1)}, 413, "over 32 MB"),
        ({"data": iter([b" " * 10**6] * 33)}, 413, "over 32 MB"),
    ],
    ids=["batch size", "schema", "body size", "chunked body size"],
)
def test_invalid_request_gets_a_specific_error(request_options, status_code, message, server_url):
    response = send_post(f"{server_url}/predict", **request_options)
    assert response.status_code == status_code
    assert response.json()["version"] == "1"
    assert message in response.json()["detail"]


def test_invalid_post_does_not_fail_the_batch(server_url):
    response = send_post(f"{server_url}/predict", json={"posts": [TEXT, "a" * 10_001]})
    assert response.status_code == 200
    valid, invalid = response.json()["predictions"]
    assert not valid["error"]
    assert "10,000" in invalid["error"]


@pytest.mark.usefixtures("no_network")
def test_non_loopback_host_requires_a_token(workspace):
    result = run_cli(workspace, "serve", "--host", "0.0.0.0", exit_code=1)
    assert "CRISISFLOW_TOKEN" in result.stderr


def test_server_reloads_a_new_champion_without_failed_requests(workspace_copy):
    command = "crisisflow", "serve"
    variables = {"CRISISFLOW_TOKEN": TOKEN}
    with start_http_server(workspace_copy, *command, variables=variables) as (_, url):

        def request_prediction(token):
            headers = {"Authorization": f"Bearer {token}"}
            return send_post(f"{url}/predict", json={"posts": [TEXT]}, headers=headers)

        def get_served_version():
            response = request_prediction(TOKEN)
            assert response.status_code == 200
            return response.json()["version"]

        assert request_prediction("wrong").status_code == 401
        assert get_served_version() == "1"
        registry = MlflowRegistry(workspace_copy)
        source = registry.download_model("triage", "1").as_uri()
        registry.client.create_model_version("triage", source)
        registry.client.set_registered_model_alias("triage", "champion", "2")
        wait_until(lambda: get_served_version() == "2", timeout=60, poll_interval=0)


def test_mlflow_server_returns_the_same_predictions(server_url, workspace):
    posts = [{"text": TEXT}, {"text": "Best pizza I have had all year"}]
    expected = send_post(f"{server_url}/predict", json={"posts": posts}).json()["predictions"]
    command = "mlflow models serve --model-uri models:/triage@champion --env-manager local".split()
    variables = {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    server = start_http_server(workspace, *command, health_path="/ping", variables=variables)
    with server as (_, mlflow_url):
        body = send_post(f"{mlflow_url}/invocations", json={"dataframe_records": posts}).json()
    assert [prediction | {"id": None} for prediction in body["predictions"]] == expected
