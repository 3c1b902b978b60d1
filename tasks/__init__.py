"""One module per stage of `dvc.yaml`: read config and inputs, call the library, write outputs."""
