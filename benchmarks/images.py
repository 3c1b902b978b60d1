"""Time an image model from file to label, against `transformers.pipeline` on the same backbone.

    python benchmarks/images.py IMAGE_DIRECTORY [--count 200] [--set KEY=VALUE ...]

`--set` changes `architectures.photo`, as in `--set runtime=torch`. Each system scores the same
random files in a new process, after a warm-up and without a cache. The heads are untrained, which
does not affect the speed. CPU time stays comparable on a busy machine.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

import crisisflow
from crisisflow.config.architectures import ImageConfig
from crisisflow.config.defaults import TEMPLATE_DIRECTORY
from crisisflow.config.loading import read_params
from crisisflow.config.schema import Params
from crisisflow.files import list_files, read_json, write_json
from crisisflow.heads import create_heads
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import MASKER_DIRECTORY, MEMBERS_DIRECTORY
from crisisflow.models.member import SHARED_DIRECTORY, save_member
from crisisflow.models.taggers import LEXICON_FILE
from crisisflow.models.voting import Voting
from crisisflow.paths import PARAMS_FILE

type Classifier = Callable[[list[str]], object]

MEMBER_NAME = "photo"
TARGET = "damage"
WARM_UP_COUNT = 2


def save_untrained_model(params: Params, config: ImageConfig, model_directory: Path) -> None:
    from crisisflow.models.image import ImageArchitecture

    classes = params.targets[TARGET]
    feature_count = ImageArchitecture.create_extractor(config).output_size
    weights = {
        "head.weight": np.zeros((len(classes), feature_count), np.float32),
        "head.bias": np.zeros(len(classes), np.float32),
    }
    member_directory = model_directory / MEMBERS_DIRECTORY / MEMBER_NAME
    fold_weights = [weights] * params.split.folds
    save_member(member_directory, config, create_heads(classes), fold_weights, model_directory)
    write_json(model_directory / MASKER_DIRECTORY / LEXICON_FILE, {})
    manifest = EnsembleManifest.model_validate(
        {
            "target": TARGET,
            "classes": classes,
            "clean": params.clean,
            "normalise": params.normalise,
            "languages": "all",
            "members": {MEMBER_NAME: config},
            "folds": len(fold_weights),
            "voting": Voting(rule="mean", tallies={}),
        }
    )
    manifest.save(model_directory)


def load_crisisflow(model_directory: Path) -> Classifier:
    predictor = crisisflow.load(model_directory)
    return lambda paths: predictor.predict(pd.DataFrame({"image": paths}))


def load_pipeline(model_directory: Path, batch_size: int) -> Classifier:
    """Build the pipeline from the saved backbone's timm config, with random weights."""
    import transformers

    shared_directory = model_directory / MEMBERS_DIRECTORY / MEMBER_NAME / SHARED_DIRECTORY
    timm_config = read_json(shared_directory / "config.json")
    config = transformers.TimmWrapperConfig(architecture=timm_config["architecture"])
    classifier = transformers.pipeline(
        "image-classification",
        transformers.TimmWrapperForImageClassification(config).eval(),
        image_processor=transformers.TimmWrapperImageProcessor(timm_config),
        device="cpu",
    )
    return lambda paths: classifier(paths, batch_size=batch_size)


def time_system(batch_size: int | None, directory: Path, paths: list[str]) -> dict[str, object]:
    """Time the pipeline with `batch_size`, or crisisflow if that is None."""
    classify = load_pipeline(directory, batch_size) if batch_size else load_crisisflow(directory)
    classify(paths[:WARM_UP_COUNT])
    timed_paths = paths[WARM_UP_COUNT:]
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    classify(timed_paths)
    return {
        "images per second": round(len(timed_paths) / (time.perf_counter() - start_time), 2),
        "per CPU second": round(len(timed_paths) / (time.process_time() - start_cpu_time), 2),
        "resident MB": round(psutil.Process().memory_info().rss / 1e6),
        "imports torch": "torch" in sys.modules,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("image_directory", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--batch-sizes", type=int, nargs="*", default=[1, 16], help="the peer's")
    options = parser.parse_args()

    files = [str(path) for path in list_files(options.image_directory.resolve())]
    paths = random.Random(0).sample(files, WARM_UP_COUNT + options.count)
    params = read_params(TEMPLATE_DIRECTORY / PARAMS_FILE)
    overrides = dict(assignment.split("=", 1) for assignment in options.set)
    config = params.architectures[MEMBER_NAME].apply_hyperparameters(overrides)
    assert isinstance(config, ImageConfig)
    results = {}
    with TemporaryDirectory() as directory:
        save_untrained_model(params, config, Path(directory))
        for batch_size in (None, *options.batch_sizes):
            name = f"pipeline, batches of {batch_size}" if batch_size else "crisisflow"
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                future = executor.submit(time_system, batch_size, Path(directory), paths)
                results[name] = future.result()
    print(f"{config.checkpoint}, runtime {config.runtime}, {options.count} images")
    print(pd.DataFrame(results).T.to_string())


if __name__ == "__main__":
    main()
