"""Run the services of compose.yaml as processes on 127.0.0.1, and check.sh against them."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from crisisflow.environment import TELEMETRY_OPT_OUTS

INFRA_DIRECTORY = Path(__file__).resolve().parent
HOME = Path(tempfile.mkdtemp(prefix="crisisflow-"))
START_TIMEOUT_SECONDS = 300
BASE_ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
BASE_ENVIRONMENT |= TELEMETRY_OPT_OUTS | {
    "HOME": str(HOME),
    "DVC_SITE_CACHE_DIR": str(HOME / "dvc"),
}
SECRET_VARIABLES = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")
COMPOSE_VARIABLES = {name: secrets.token_hex(12) for name in SECRET_VARIABLES} | {
    "PREFECT_AUTH": f"check:{secrets.token_hex(12)}",
    "WORKSPACE": str(HOME / "workspace"),
    "USER_ID": str(os.getuid()),
    "MLFLOW_PORT": "14000",
    "PREFECT_PORT": "14200",
    "SCORING_CRON": "0 0 1 1 *",
    "SCORING_MODEL": "need",
}
POSTGRES_SCRIPT = """
echo "$POSTGRES_PASSWORD" | initdb -D postgres -U postgres -A scram-sha-256 --pwfile=/dev/stdin
echo "$0" | tr ';' '\n' | postgres --single -D postgres postgres
exec postgres -D postgres -h 127.0.0.1 -p 5432 -k ''"""
SEAWEEDFS_PORT_OPTIONS = ["-master.port=14334", "-volume.port=14335", "-filer.port=14336"]


def localize_addresses(text: str) -> str:
    """Replace the containers' hosts, ports and directories in `text` with local ones."""
    text = re.sub(r"0\.0\.0\.0|(?<=[/@])(postgres|s3|mlflow|prefect)(?=:\d)", "127.0.0.1", text)
    text = re.sub(
        r"(?<!mlflow:)\b(4200|5000|5432|8080|8333)\b", lambda match: f"14{match[0][1:]}", text
    )
    return re.sub(
        r"/(data|home/crisisflow|infra|workspace)\b", lambda match: f"{HOME}{match[0]}", text
    )


def start_service(log_name: str, service: dict, stack: ExitStack) -> None:
    """Start `service`. Wait until it is healthy or, if it has no health check, until it exits."""
    env = BASE_ENVIRONMENT | {
        key: localize_addresses(value) for key, value in service["environment"].items()
    }
    command = list(map(localize_addresses, service["command"]))
    with Path(log_name).open("w") as log_file:
        process = subprocess.Popen(
            command,
            env=env,
            user=service.get("user"),
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    stack.callback(stop_process_group, process)
    health_command = service.get("healthcheck") and localize_addresses(
        service["healthcheck"]["test"][1]
    )
    for _ in range(START_TIMEOUT_SECONDS):
        if process.poll() == 0 and not health_command:
            return
        if process.poll() is not None:
            break
        if health_command:
            result = subprocess.run(health_command, shell=True, env=env, capture_output=True)
            if result.returncode == 0:
                return
        time.sleep(1)
    sys.exit(f"a service did not start: see {HOME / log_name}")


def stop_process_group(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
    process.wait()


if __name__ == "__main__":
    print(f"The logs are in {HOME}", flush=True)
    os.chdir(HOME)
    compose = [
        "docker",
        "compose",
        "-f",
        INFRA_DIRECTORY / "compose.yaml",
        "--env-file",
        os.devnull,
    ]
    config_json = subprocess.check_output(
        [*compose, "config", "--format=json"], env=os.environ | COMPOSE_VARIABLES
    )
    config = json.loads(config_json)
    services = config["services"]
    databases = config["configs"]["databases"]["content"]
    services["postgres"]["command"] = ["sh", "-ec", POSTGRES_SCRIPT, databases]
    services["s3"]["command"] = ["weed", *services["s3"]["command"], *SEAWEEDFS_PORT_OPTIONS]
    for directory in ("data", "home/crisisflow", "infra", "postgres"):
        Path(directory).mkdir(parents=True)
    if os.getuid() == 0:  # PostgreSQL refuses to run as root
        HOME.chmod(0o711)
        shutil.chown("postgres", "nobody")
        services["postgres"]["user"] = "nobody"
    Path("infra/prefect.yaml").write_text(
        localize_addresses((INFRA_DIRECTORY / "prefect.yaml").read_text())
    )
    with ExitStack() as stack:
        # SeaweedFS leaves these behind, and then fails to start for another user.
        stack.callback(subprocess.call, "rm -f /tmp/seaweedfs-*-[12]433[3-6].sock", shell=True)
        for name in ("postgres", "s3", "mlflow", "prefect", "setup", "worker"):
            start_service(f"{name}.log", services[name], stack)
        sys.exit(
            subprocess.call(
                ["bash", INFRA_DIRECTORY / "check.sh"], env=BASE_ENVIRONMENT | COMPOSE_VARIABLES
            )
        )
