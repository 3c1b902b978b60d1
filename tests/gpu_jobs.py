"""Jobs for spawned worker processes, which cannot import a test module."""

import os


def get_visible_gpus(barrier, _cache_directory):
    """Return this worker's GPUs. `barrier` prevents one worker from running all the jobs."""
    barrier.wait(timeout=60)
    return os.environ["CUDA_VISIBLE_DEVICES"]
