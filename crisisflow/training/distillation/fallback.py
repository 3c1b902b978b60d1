"""Copy a teacher ensemble into a distilled model, for a target that the student cannot serve."""

import shutil
from pathlib import Path

from crisisflow.config.architectures import TextEncoderConfig
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import MEMBERS_DIRECTORY
from crisisflow.models.member import SHARED_DIRECTORY, load_folds


def copy_ensemble(source_directory: Path, output_directory: Path) -> list[str]:
    """Copy an ensemble, and export its single-pass text encoders to ONNX.

    Other neural members still need torch. So does an encoder whose export does not match its
    torch output; the result has a notice for each of those.
    """
    shutil.copytree(source_directory, output_directory, copy_function=shutil.copyfile)
    manifest = EnsembleManifest.load(output_directory)
    notices = []
    for name, config in manifest.members.items():
        if not (isinstance(config, TextEncoderConfig) and config.is_single_pass):
            continue
        from crisisflow.models.neural.onnx_export import ExportMismatchError
        from crisisflow.models.text_encoder import TextEncoderArchitecture

        member_source = source_directory / MEMBERS_DIRECTORY / name
        member_output = output_directory / MEMBERS_DIRECTORY / name
        shutil.rmtree(member_output)
        fold_weights = load_folds(member_source, manifest.folds)
        try:
            TextEncoderArchitecture.export_onnx(
                config,
                manifest.heads,
                member_source / SHARED_DIRECTORY,
                fold_weights,
                member_output,
            )
        except ExportMismatchError as error:
            shutil.rmtree(member_output)
            shutil.copytree(member_source, member_output, copy_function=shutil.copyfile)
            notices.append(f"member '{name}' of {manifest.target} runs in torch, as {error}")
    return notices
