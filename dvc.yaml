# The whole pipeline. `dvc repro` and `crisisflow run` both run it, and share one cache.
# Each stage depends on its own section of params.yaml, which `configure` writes to build/settings.
# `exec` makes DVC the stage's parent process, so that the stage can detect when DVC is killed.
# crisisflow rewrites the dependencies of `teach` and `ship` when `teachers` changes in params.yaml.

stages:
  configure:
    desc: Validate params.yaml, and write each stage's config and code hash.
    cmd: exec python -P -m tasks configure
    meta: {workspace_version: 2}  # crisisflow upgrades a workspace whose version is lower
    always_changed: true
    params:
      - params.yaml:
    outs:
      - build/settings: {cache: false}

  ingest:
    desc: Read the sources, validate them with Great Expectations, and build the posts table.
    cmd: exec python -P -m tasks ingest
    deps:
      - build/settings/ingest.json
      - data/raw
    outs:
      - build/posts.parquet
      - reports/validation

  clean:
    desc: Clean the text, and group duplicates and near-duplicates.
    cmd: exec python -P -m tasks clean
    deps:
      - build/settings/clean.json
      - build/posts.parquet
    outs:
      - build/clean.parquet
      - reports/cleaning

  split:
    foreach: ${models}
    do:
      desc: Decode the images, hold out the test set, assign folds, and resolve conflicting labels.
      cmd: exec python -P -m tasks split ${key}
      deps:
        - build/settings/split@${key}.json
        - build/clean.parquet
        - data/raw  # for the images
      outs:
        - build/models/${key}/split/posts.parquet
        - build/models/${key}/split/shared.parquet
        - build/models/${key}/split/classes.json
        - build/models/${key}/split/targets.json
        - build/models/${key}/split/counts.json
        - build/models/${key}/split/unread_photos.json
        - build/models/${key}/split_notices.json  # outside `split`, on which `evaluate` depends

  mask:
    foreach: ${models}
    do:
      desc: Mask the names of people, places and events.
      cmd: exec python -P -m tasks mask ${key}
      deps:
        - build/settings/mask@${key}.json
        - build/models/${key}/split/posts.parquet
        - build/models/${key}/split/shared.parquet
      outs:
        - build/models/${key}/mask/train.parquet
        - build/models/${key}/mask/shared.parquet
        - build/models/${key}/mask/adapt.parquet
        - build/models/${key}/mask/vote.parquet
        - build/models/${key}/mask/test.parquet
        - models/${key}/masker

  tune:
    foreach: ${models}
    do:
      desc: Search each member's hyperparameters with Optuna.
      cmd: exec python -P -m tasks tune ${key}
      deps:
        - build/settings/tune@${key}.json
        - build/models/${key}/split/targets.json
        - build/models/${key}/mask/train.parquet
        - build/models/${key}/mask/shared.parquet
      outs:
        - build/models/${key}/tune/members.json
        - build/models/${key}/tune/trials.json
        - build/models/${key}/tune/search.json

  train:
    foreach: ${models}
    do:
      desc: Train the folds of each member, and of the TF-IDF baseline.
      cmd: exec python -P -m tasks train ${key}
      deps:
        - build/settings/train@${key}.json
        - build/models/${key}/split/targets.json
        - build/models/${key}/mask/train.parquet
        - build/models/${key}/mask/shared.parquet
        - build/models/${key}/tune/members.json
      outs:
        - build/models/${key}/train
        - models/${key}/members

  vote:
    foreach: ${models}
    do:
      desc: Calibrate the members, select the voting rule, and fit the adapter to user labels.
      cmd: exec python -P -m tasks vote ${key}
      deps:
        - build/settings/vote@${key}.json
        - build/models/${key}/split/classes.json
        - build/models/${key}/mask/train.parquet
        - build/models/${key}/mask/adapt.parquet
        - build/models/${key}/mask/vote.parquet
        - models/${key}/masker
        - build/models/${key}/tune/members.json
        - build/models/${key}/train
        - models/${key}/members
      outs:
        - build/models/${key}/vote
        - models/${key}/model.json

  evaluate:
    foreach: ${models}
    do:
      desc: Evaluate the saved model and the baseline on the test set.
      cmd: exec python -P -m tasks evaluate ${key}
      deps:
        - build/settings/evaluate@${key}.json
        - build/models/${key}/split
        - build/models/${key}/mask
        - build/models/${key}/tune/search.json
        - build/models/${key}/train
        - build/models/${key}/vote
        - models/${key}
      outs:
        - reports/${key}/metrics.json: {cache: false}
        - reports/${key}/predictions.parquet
        - build/scores/${key}.json
      metrics:
        - reports/${key}/summary.json: {cache: false}
      plots:
        - reports/${key}/plots

  register:
    foreach: ${models}
    do:
      desc: Log the run to MLflow and register the model, unless it is already registered.
      cmd: exec python -P -m tasks register ${key}
      always_changed: true  # a fresh clone has every output, and an empty registry
      deps:
        - build/settings/register@${key}.json
        - reports/${key}/metrics.json
        - models/${key}

  teach:
    foreach: ${distilled}
    do:
      desc: Build and mask the transfer set, and generate soft labels with the teachers.
      cmd: exec python -P -m tasks teach ${key}
      deps:
        - build/settings/teach@${key}.json
        - build/models/relevance/split/posts.parquet
        - build/models/hazard/split/posts.parquet
        - build/models/need/split/posts.parquet
        - build/models/priority/split/posts.parquet
        - build/models/request/split/posts.parquet
        - build/models/aid/split/posts.parquet
        - reports/relevance/predictions.parquet
        - reports/hazard/predictions.parquet
        - reports/need/predictions.parquet
        - reports/priority/predictions.parquet
        - reports/request/predictions.parquet
        - reports/aid/predictions.parquet
        - models/relevance
        - models/hazard
        - models/need
        - models/priority
        - models/request
        - models/aid
      outs:
        - build/models/${key}/teach/lessons.parquet
        - build/models/${key}/teach/holdout.parquet
        - build/models/${key}/teach/exam.parquet
        - build/models/${key}/teach/local.parquet
        - build/models/${key}/teach/multilingual.parquet
        - build/models/${key}/teach/classes.json
        - build/models/${key}/teach/counts.json
        - models/${key}/masker

  distil:
    foreach: ${distilled}
    do:
      desc: Train the gate and the students, and export the students to ONNX.
      cmd: exec python -P -m tasks distil ${key}
      deps:
        - build/settings/distil@${key}.json
        - build/models/${key}/teach/lessons.parquet
        - build/models/${key}/teach/multilingual.parquet
        - build/models/${key}/teach/classes.json
      outs:
        - build/models/${key}/distil
        - models/${key}/terms

  ship:
    foreach: ${distilled}
    do:
      desc: Select the threshold, and the fastest variant that is accurate on the validation set.
      cmd: exec python -P -m tasks ship ${key}
      deps:
        - build/settings/ship@${key}.json
        - build/models/${key}/teach
        - build/models/${key}/distil
        - models/${key}/masker
        - models/${key}/terms
        - reports/relevance/predictions.parquet
        - models/relevance
        - models/hazard
        - models/need
        - models/priority
        - models/request
        - models/aid
      outs:
        - models/${key}/model.json
        - models/${key}/network
        - models/${key}/ensembles
        - build/models/${key}/ship/new_labels.parquet
        - reports/${key}/metrics.json: {cache: false}
        - reports/${key}/predictions.parquet
      metrics:
        - reports/${key}/summary.json: {cache: false}
      plots:
        - reports/${key}/plots

  release:
    foreach: ${distilled}
    do:
      desc: Log the run to MLflow and register the distilled model, unless it is already registered.
      cmd: exec python -P -m tasks release ${key}
      always_changed: true
      deps:
        - build/settings/release@${key}.json
        - reports/${key}/metrics.json
        - models/${key}

  compare:
    desc: Compare the models, their members and their cascades in one table and one plot.
    cmd: exec python -P -m tasks compare
    deps:
      - build/settings/compare.json
      - build/scores
    outs:
      - reports/comparison

  record:
    desc: Log the comparison to MLflow, unless it is already logged.
    cmd: exec python -P -m tasks record
    always_changed: true
    deps:
      - reports/comparison
