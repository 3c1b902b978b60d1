"""Fit the calibration, decision rule and adapter, select the voting rule, and save the manifest."""

import pandas as pd

from crisisflow.config.architectures import get_input_fields
from crisisflow.config.schema import MAX_TRAINING_CLASS_WEIGHT
from crisisflow.config.stages import VoteStage
from crisisflow.console import log
from crisisflow.data.datasets import build_posts, count_folds, get_modalities
from crisisflow.files import read_json, write_json
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models.adapter import Adapter
from crisisflow.models.voting import Voting
from crisisflow.paths import CACHE_DIRECTORY, ModelPaths
from crisisflow.training.adaptation import fit_adapter
from crisisflow.training.ensemble import compare_rules, fit_decision_rule
from crisisflow.training.out_of_fold import OutOfFoldScores
from crisisflow.workspace.integrity import verify_model_files
from tasks._artifacts import load_baseline, load_fold_scores, load_member_configs
from tasks._context import Stage


def run(stage: Stage) -> None:
    config = stage.load_config(VoteStage)
    paths = stage.paths
    verify_model_files(paths, ("mask", "train"))
    out_of_fold = load_fold_scores(paths)
    manifest = _build_manifest(paths, config, out_of_fold)
    _log_class_weights(manifest)

    accuracies = {}
    if config.rule == "auto":
        predictor = EnsemblePredictor(paths.model_directory, CACHE_DIRECTORY, manifest=manifest)
        holdout = pd.read_parquet(paths.get_build_path("mask/vote.parquet"))
        accuracies = compare_rules(predictor, holdout, CACHE_DIRECTORY)
        manifest.voting.rule = max(accuracies, key=lambda rule: accuracies[rule])
        log.info("selected the voting rule '%s'", manifest.voting.rule)

    adaptation_posts = pd.read_parquet(paths.get_build_path("mask/adapt.parquet"))
    if len(adaptation_posts):
        adaptation_scores = _score_adaptation_posts(paths, config, manifest, adaptation_posts)
        adaptation_scores.save(paths.get_build_path("vote/adapt.safetensors"))
        out_of_fold = out_of_fold.concatenate(adaptation_scores)
    manifest.adapter = _fit_ensemble_adapter(manifest, out_of_fold)

    manifest.save(paths.model_directory)
    write_json(
        paths.get_build_path("vote/choice.json"),
        {"rule": manifest.voting.rule, "holdout_accuracy": accuracies},
    )


def _build_manifest(
    paths: ModelPaths, config: VoteStage, out_of_fold: OutOfFoldScores
) -> EnsembleManifest:
    """Build a manifest with a decision rule that is fitted on `out_of_fold`, and no adapter."""
    posts = out_of_fold.posts
    members = load_member_configs(paths)
    modalities = get_modalities(posts, get_input_fields(members.values()))
    rule = "mean" if config.rule == "auto" else config.rule
    manifest = EnsembleManifest(
        target=config.target,
        classes=read_json(paths.get_build_path("split/classes.json")),
        is_multi_label=config.is_multi_label,
        clean=config.clean,
        normalise=config.normalise,
        languages=config.languages,
        members=members,
        folds=count_folds(posts),
        voting=Voting(rule=rule, tallies={}, class_bias=config.class_bias),
        metric=config.metric,
        class_balance=config.class_balance,
    )
    return fit_decision_rule(manifest, rule, out_of_fold.members, modalities, posts["label"])


def _log_class_weights(manifest: EnsembleManifest) -> None:
    """Log the weights of the decision rule, or that it ignores the members' `class_weight`."""
    voting = manifest.voting
    if voting.class_weights:
        pairs = zip(manifest.classes, voting.class_weights, strict=True)
        weights = ", ".join(f"{name} {weight:.3g}" for name, weight in pairs)
        log.info("the decision rule weights the classes: %s", weights)
        return
    class_weight = max(member.class_weight for member in manifest.members.values())
    is_ignored = 0 < class_weight <= MAX_TRAINING_CLASS_WEIGHT and voting.class_bias
    if is_ignored and not manifest.is_multi_label:
        log.info(
            "the labels maximize accuracy, and class_weight=%g affects only the training. "
            "To favor rare classes, set `metric`, or a class_weight above %g",
            class_weight,
            MAX_TRAINING_CLASS_WEIGHT,
        )


def _score_adaptation_posts(
    paths: ModelPaths, config: VoteStage, manifest: EnsembleManifest, table: pd.DataFrame
) -> OutOfFoldScores:
    posts = build_posts(table, "masked", manifest.input_fields, None)
    baseline = load_baseline(paths, config.baseline, manifest)
    predictor = EnsemblePredictor(paths.model_directory, CACHE_DIRECTORY, manifest=manifest)
    return OutOfFoldScores.from_text_scores(
        table, predictor.score_members(posts), baseline(posts)[None]
    )


def _fit_ensemble_adapter(manifest: EnsembleManifest, out_of_fold: OutOfFoldScores) -> Adapter:
    label_count = out_of_fold.posts["local"].sum()
    if not label_count:
        return Adapter()
    log.info("adapting to %s of your labels", f"{label_count:,}")
    is_scorable = get_modalities(out_of_fold.posts, manifest.input_fields) != ""
    out_of_fold = out_of_fold.select_posts(is_scorable)
    probabilities = manifest.voting.predict_proba(out_of_fold.members[0][:, None])
    return fit_adapter(out_of_fold.posts, probabilities, manifest.classes, manifest.is_multi_label)
