"""The command that checks and times a GPU."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option


def check_gpu(
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting of the default encoder to change."),
    ] = None,
) -> None:
    """Train and score three networks on the GPU, time them, and compare them with the CPU."""
    from crisisflow.config.defaults import TEMPLATE_DIRECTORY
    from crisisflow.config.loading import apply_assignments, parse_params, read_raw_config
    from crisisflow.paths import PARAMS_FILE
    from crisisflow.training import gpu_check

    overrides = [f"architectures.encoder.{assignment}" for assignment in assignments or ()]
    params = parse_params(
        apply_assignments(read_raw_config(TEMPLATE_DIRECTORY / PARAMS_FILE), overrides)
    )
    print(f"GPU: {gpu_check.describe_gpus()}", flush=True)
    configs = gpu_check.select_configs(params.architectures)
    with TemporaryDirectory() as directory:
        for line in gpu_check.check_networks(configs, Path(directory)):
            print(line, flush=True)
    print("All checks passed.")
