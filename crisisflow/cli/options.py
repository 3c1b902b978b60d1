"""Arguments and options that several commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperGroup

_MODEL_FLAG = "--model"
_MODEL_HELP = (
    "A registered model (its champion, or @ALIAS, @latest or @VERSION), "
    "or the directory of an exported model."
)


class SingleModelGroup(TyperGroup):
    """Rejects a repeated `--model` where one is expected. Typer would keep only the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        parameters = command.params if command else []
        if any(_MODEL_FLAG in option.opts and not option.multiple for option in parameters):
            model_count = sum(argument.partition("=")[0] == _MODEL_FLAG for argument in arguments)
            if model_count > 1:
                ctx.fail(
                    f"`{name}` takes one --model, but got {model_count}. Run it once for each."
                )
        return name, command, arguments


def _validate_dask_installed(address: str | None) -> str | None:
    """Fail while parsing the arguments, rather than when the first task is submitted."""
    if address and not find_spec("prefect_dask"):
        raise ModuleNotFoundError(name="prefect_dask")
    return address


ModelOption = Annotated[str, Option(metavar="NAME[@ALIAS]", help=_MODEL_HELP)]
RepeatedModelOption = Annotated[
    list[str],
    Option(_MODEL_FLAG, metavar="NAME[@ALIAS]", help=f"{_MODEL_HELP} Repeat it for several."),
]
ModelsArgument = Annotated[
    list[str] | None,
    Argument(metavar="[MODEL...]", help="The models to train. The default is all."),
]
DaskOption = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="The Dask scheduler to distribute the work over.",
        callback=_validate_dask_installed,
    ),
]
LocateOption = Annotated[
    bool, Option("--locate", help="Add the locations that a post mentions, and their coordinates.")
]
ProbabilitiesOption = Annotated[
    bool, Option("--probabilities", help="Add the probability of each class of each target.")
]
TextColumnOption = Annotated[
    str | None, Option(metavar="NAME", help="The column or dotted path of the post text.")
]
IdColumnOption = Annotated[
    str | None, Option(metavar="NAME", help="The column or dotted path of the post id.")
]
TimeColumnOption = Annotated[
    str | None, Option(metavar="NAME", help="The column or dotted path of the creation time.")
]
EventColumnOption = Annotated[
    str | None, Option(metavar="NAME", help="The column with the name of each post's event.")
]
EncodingOption = Annotated[str, Option(help="The input's text encoding.")]
ImageColumnOption = Annotated[
    str | None, Option(metavar="NAME", help="The column or dotted path of the image paths.")
]
ImageFolderOption = Annotated[
    Path | None,
    Option(
        "--image-folder",
        metavar="DIR",
        help="The base directory of relative image paths. The default is the table's directory.",
    ),
]
