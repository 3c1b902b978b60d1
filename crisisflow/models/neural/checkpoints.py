"""Load a Hugging Face model and its tokenizer, by Hub name or from a directory."""

import os
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, PreTrainedModel
from transformers.utils import logging

from crisisflow.errors import CrisisflowError
from crisisflow.models.neural.device import get_device
from crisisflow.revisions import split_revision
from crisisflow.text.windows import TokenLimit


def load_checkpoint(reference: str, auto_class: Any) -> tuple[PreTrainedModel, Any]:
    """Return the model, in eval mode, and the tokenizer of `reference` (`name[@revision]`)."""
    name, revision = split_revision(reference)
    name = os.path.expanduser(name)  # noqa: PTH111 - a Path would lose the "./"
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise CrisisflowError(f"cannot load the checkpoint '{name}': no such directory")
    options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
    # On a CPU, the backward pass of fused attention takes a third of a step on short posts.
    attention = "eager" if get_device().type == "cpu" else None
    logging.disable_progress_bar()
    previous_verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # suppresses warnings about the unused pooler and heads
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # for weights that the checkpoint lacks, such as a pooler's
            model = auto_class.from_pretrained(
                name, dtype=torch.float32, attn_implementation=attention, **options
            )
        return model.eval(), AutoTokenizer.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise CrisisflowError(
            f"cannot load the checkpoint '{reference}'; check its name. {cause}"
        ) from error
    finally:
        logging.set_verbosity(previous_verbosity)


def create_token_limit(tokenizer: Any, max_tokens: int) -> TokenLimit:
    """Return the limit of `max_tokens`, special tokens included, as `tokenizer` counts them.

    Each test changes the truncation of `tokenizer`, so no other thread may use it.
    """
    max_tokens = min(max_tokens, tokenizer.model_max_length)

    def check_overflow(texts: list[str]) -> list[bool]:
        token_ids = tokenizer(texts, truncation=True, max_length=max_tokens + 1).input_ids
        return [len(ids) > max_tokens for ids in token_ids]

    return TokenLimit(max_tokens, check_overflow)
