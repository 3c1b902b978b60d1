"""The `crisisflow` command. Subcommands import their dependencies lazily, for a fast `--help`."""

import typer

from crisisflow.cli import (
    evaluation,
    gpu,
    labelling,
    registry,
    scheduling,
    scoring,
    training,
    ui,
    workspace,
)
from crisisflow.cli.options import SingleModelGroup
from crisisflow.console import configure_command_output

app = typer.Typer(
    cls=SingleModelGroup,
    help="Train and run classifiers for social-media posts in a disaster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(training.run_demo)
app.command("init")(workspace.init_workspace)
app.command("run")(training.run_training)
app.command("check-gpu")(gpu.check_gpu)
app.command("predict")(scoring.predict_file)
app.command("evaluate")(evaluation.evaluate_file)
app.command("serve")(scoring.serve_predictions)
app.command("export")(scoring.export_model)
app.command("ui")(ui.serve_mlflow_ui)
app.command("suggest")(labelling.suggest_posts)
app.command("doubts")(labelling.list_label_errors)
app.command("schedule")(scheduling.schedule_flows)
app.command("inbox")(scheduling.score_inbox)
app.command("promote")(registry.promote_model)
app.command("rollback")(registry.roll_back_model)
app.command("history")(registry.show_history)
app.command("reproduce")(training.reproduce_version)
app.command("upgrade")(workspace.run_upgrade)

data_app = typer.Typer(
    help="Manage the workspace's corpora and labeled data.", no_args_is_help=True
)
data_app.command("add")(workspace.add_data)
data_app.command("fetch")(workspace.fetch_data)
data_app.command("prune")(workspace.prune_data)
app.add_typer(data_app, name="data")


def main() -> None:
    with configure_command_output():
        app()
