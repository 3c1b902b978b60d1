"""Train AutoGluon MultiModal with its defaults, for training.py, and print its accuracy as JSON.

python autogluon_peer.py TRAIN.csv TEST.csv CHECKPOINT SECONDS    (in AutoGluon's environment)
"""

import json
import sys
from tempfile import TemporaryDirectory

import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def main(
    output_directory: str, train_path: str, test_path: str, checkpoint: str, time_limit: str
) -> None:
    hyperparameters = {
        "model.hf_text.checkpoint_name": checkpoint,
        # Data loader workers would only compete for the same cores.
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    predictor = MultiModalPredictor(label="label", path=f"{output_directory}/model")
    predictor.fit(
        pd.read_csv(train_path), hyperparameters=hyperparameters, time_limit=int(time_limit)
    )
    test_posts = pd.read_csv(test_path)
    accuracy = (predictor.predict(test_posts[["text"]]) == test_posts["label"]).mean()
    print("\n" + json.dumps({"test": accuracy}))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(temporary_directory, *sys.argv[1:])
