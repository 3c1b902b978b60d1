"""Run Great Expectations on data frames, without a project directory."""

from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig


class ExpectationRunner:
    """An in-memory Great Expectations project. It writes nothing to disk but its Data Docs."""

    def __init__(self) -> None:
        self._context = gx.get_context(mode="ephemeral")
        self._context.variables.progress_bars = ProgressBarsConfig(globally=False)
        self._data_source = self._context.data_sources.add_pandas("raw")

    def find_failing_rows(
        self, suite_name: str, rows: pd.DataFrame, expectations: list[Any]
    ) -> list[pd.DataFrame]:
        """Return, for each of `expectations` in order, the `rows` that do not meet it."""
        # The results do not keep the order of the expectations.
        for index, expectation in enumerate(expectations):
            expectation.meta = {"check": index}
        suite = self._context.suites.add(gx.ExpectationSuite(suite_name, expectations))
        asset = self._data_source.add_dataframe_asset(suite_name)
        batch = asset.add_batch_definition_whole_dataframe("rows")
        definition = gx.ValidationDefinition(name=suite_name, data=batch, suite=suite)
        suite_result = self._context.validation_definitions.add(definition).run(
            batch_parameters={"dataframe": rows},
            result_format="COMPLETE",
            run_id=gx.RunIdentifier(run_name="ingest"),
        )
        results: list[Any] = suite_result.results
        results = sorted(results, key=lambda result: result.expectation_config.meta["check"])
        return [rows.loc[result.result["unexpected_index_list"]] for result in results]

    def write_data_docs(self, output_directory: Path) -> None:
        site_config: Any = {
            "class_name": "SiteBuilder",
            "store_backend": {
                "class_name": "TupleFilesystemStoreBackend",
                "base_directory": str(output_directory.resolve()),
            },
            "show_how_to_buttons": False,
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
        self._context.update_data_docs_site("local_site", site_config)
        self._context.build_data_docs()
