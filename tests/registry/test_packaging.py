import os
import subprocess
import sys

from crisisflow.registry.packaging import _copy_inference_code

IMPORT_SCRIPT = """
import crisisflow.mlflow_model, crisisflow.registry.resolution, crisisflow.registry.client
print(crisisflow.registry.client.__file__)
"""


def test_copied_code_includes_the_modules_of_pyfunc_and_load(tmp_path):
    _copy_inference_code(tmp_path / "crisisflow")
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", IMPORT_SCRIPT],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        text=True,
    )
    assert output.strip() == str(tmp_path / "crisisflow/registry/client.py")
