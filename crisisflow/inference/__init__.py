"""Load saved models and score raw posts, without any training library."""
