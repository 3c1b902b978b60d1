"""Measure the time and peak memory of every stage and command, on a small and a large input.

    python benchmarks/everything.py CRISISLEX [--sizes small large] [--only-data] [--demo]

CRISISLEX is a directory with that corpus, from which the inputs are generated. The large inputs are
ten times the usual ones: the 114,000 posts of the default corpora, and a feed of 15,000.
"""

import argparse
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from http_load import BATCH_SIZE, CLIENT_COUNT, send_batches
from resource_usage import ResourceUsage, measure_command, monitor_process, start_process
from synthetic_corpus import write_corpus

# The post counts of the corpus and of the feed.
INPUT_SIZES = {"small": (5_000, 150), "usual": (114_000, 15_000), "large": (1_140_000, 150_000)}
RECIPE_PATH = Path(__file__).with_suffix(".yaml").resolve()
EMPTY_FLOW_SCRIPT = "import flows; from prefect import flow; flow(lambda: None, name='empty')()"
PREDICT_SCRIPT = (
    "import crisisflow, pandas; crisisflow.load('triage').predict(pandas.read_csv('feed.csv'))"
)
EXPLAINED_FRACTION = 0.02


@dataclass(frozen=True)
class WorkspaceBenchmark:
    root: Path

    def time_command(self, command: str, label: str = "", list_stages: bool = True) -> None:
        usage = measure_command(self.root, *command.split())
        print_usage(label or command, usage)
        if list_stages:
            for name, stage_usage in usage.stages.items():
                print_usage(f"  {name}", stage_usage)
        if usage.stages:
            print_usage("  outside the stages", ResourceUsage(usage.overhead_seconds))

    def time_script(self, script: str, label: str) -> None:
        print_usage(label, measure_command(self.root, sys.executable, "-c", script))

    def time_data_preparation(self, corpus_directory: Path) -> None:
        self.time_command("crisisflow --help")
        self.time_command(f"crisisflow init . --recipe {RECIPE_PATH}", "crisisflow init")
        self.time_command(
            f"crisisflow data add crisislex {corpus_directory}", "crisisflow data add"
        )
        self.time_command("dvc repro mask@relevance")

    def time_training(self) -> None:
        self.time_command("crisisflow run")
        for command in ("crisisflow run", "dvc repro"):
            self.time_command(command, f"{command}, up to date", list_stages=False)
        self.time_script(EMPTY_FLOW_SCRIPT, "an empty Prefect flow")

    def time_scoring(self, texts: list[str]) -> None:
        feed = pd.DataFrame({"text": texts})
        feed.to_csv(self.root / "feed.csv", index_label="id")
        feed.sample(frac=EXPLAINED_FRACTION).to_csv(self.root / "sample.csv", index_label="id")
        for output_option in ("--output out.csv", "--output out.xlsx", "--report out.html"):
            self.time_command(f"crisisflow predict feed.csv {output_option}")
        self.time_command("crisisflow predict sample.csv --output out.csv --explain")
        self.time_script(PREDICT_SCRIPT, "Python: load and predict")
        self.time_server("serve", texts)
        self.time_command("crisisflow export exported")

        inbox_path = self.root / "inbox/feed.csv"
        inbox_path.parent.mkdir()
        inbox_path.hardlink_to(self.root / "feed.csv")
        os.utime(inbox_path, (0, 0))
        self.time_command("crisisflow inbox inbox")

    def time_labeling(self) -> None:
        self.time_command("crisisflow doubts --model need")
        self.time_command("crisisflow suggest feed.csv --output sheet.csv")
        sheet = pd.read_csv(self.root / "sheet.csv").assign(need="caution_and_advice")
        sheet.to_csv(self.root / "sheet.csv", index=False)
        self.time_command("crisisflow data add team sheet.csv")
        self.time_command("crisisflow run need --set promotion.mode=manual")

    def time_operations(self) -> None:
        self.time_command("crisisflow promote need --reason timing")
        self.time_command("crisisflow rollback need --reason timing")
        self.time_command("crisisflow history need")
        self.time_server("ui")
        self.time_server("schedule --cron @yearly")

    def time_server(self, subcommand: str, texts: list[str] | None = None) -> None:
        """Time the server's start-up and, if `texts` is given, their scoring over HTTP."""
        with socket.create_server(("127.0.0.1", 0)) as free_socket:
            host, port = free_socket.getsockname()

        def is_listening_or_exited() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex((host, port)) == 0 or process.poll() is not None

        command = ["crisisflow", *subcommand.split(), "--port", port]
        with start_process(self.root, *command) as (process, _):
            usage = monitor_process(process, is_listening_or_exited)
            print_usage(f"crisisflow {subcommand}, until it listens", usage)
            if not texts:
                return
            with ThreadPoolExecutor(CLIENT_COUNT) as executor:
                futures = [
                    executor.submit(send_batches, f"http://{host}:{port}", texts, client_index)
                    for client_index in range(CLIENT_COUNT)
                ]
                usage = monitor_process(process, lambda: all(future.done() for future in futures))
            for future in futures:
                future.result()
            print_usage(f"HTTP: {CLIENT_COUNT} clients, batches of {BATCH_SIZE}", usage)


def time_demo(directory: Path) -> None:
    """Time `demo`, and `reproduce` on the demo, which is small enough to train twice."""
    WorkspaceBenchmark(directory).time_command("crisisflow demo")
    WorkspaceBenchmark(directory / "demo").time_command("crisisflow reproduce need ../reproduced")


def print_usage(label: str, usage: ResourceUsage) -> None:
    memory = f"{usage.peak_megabytes:>8,.0f} MB" if usage.peak_megabytes else ""
    print(f"{label:<58}{usage.seconds:>8.1f} s{memory}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("crisislex", type=Path)
    parser.add_argument("--sizes", nargs="*", choices=INPUT_SIZES, default=["small", "large"])
    parser.add_argument("--only-data", action="store_true", help="Stop after masking.")
    parser.add_argument("--demo", action="store_true", help="Also time `demo` and `reproduce`.")
    parser.add_argument("--keep", type=Path, help="Keep the workspaces in this new directory.")
    options = parser.parse_args()
    for size in options.sizes:
        corpus_size, feed_size = INPUT_SIZES[size]
        print(f"\n{size}: {corpus_size:,} posts, and a feed of {feed_size:,}")
        with nullcontext(options.keep) if options.keep else TemporaryDirectory() as base_directory:
            directory = Path(base_directory, size).resolve()
            write_corpus(options.crisislex, directory / "corpus", corpus_size)
            benchmark = WorkspaceBenchmark(directory / "workspace")
            benchmark.root.mkdir()
            benchmark.time_data_preparation(directory / "corpus")
            if options.only_data:
                continue
            benchmark.time_training()
            texts = write_corpus(options.crisislex, directory / "feed", feed_size, seed=1)
            benchmark.time_scoring(texts)
            benchmark.time_labeling()
            benchmark.time_operations()
    if options.demo:
        with TemporaryDirectory() as temporary_directory:
            time_demo(Path(temporary_directory))


if __name__ == "__main__":
    main()
