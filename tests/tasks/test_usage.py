import subprocess
import sys

import pytest
from support import write_file

from tasks._usage import discard_usage, read_usage, record_usage

BUSY_SCRIPT = "import time\nwhile time.process_time() < 0.3: pass"


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_record_includes_the_cpu_time_of_a_child_process():
    with record_usage("need", "train"):
        subprocess.run([sys.executable, "-c", BUSY_SCRIPT], check=True)
    (usage,) = read_usage("need")
    peak_core_count = max(values["stage_cpu_cores"] for _, values in usage.samples)
    assert usage.seconds >= 0.3
    assert peak_core_count * usage.seconds > 0.15


def test_failed_corrupt_and_discarded_records_are_not_read(tmp_path):
    with pytest.raises(RuntimeError), record_usage("need", "tune"):
        raise RuntimeError
    write_file(tmp_path / ".crisisflow/usage/need/mask.json", "{")
    for model_name in ("need", "hazard"):
        with record_usage(model_name, "vote"):
            pass
    assert [usage.name for usage in read_usage("need")] == ["vote"]
    discard_usage("need")
    assert (len(read_usage("need")), len(read_usage("hazard"))) == (0, 1)
