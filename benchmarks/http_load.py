"""Generate HTTP load for `crisisflow serve`."""

from itertools import batched, islice

import requests

BATCH_SIZE = 32
CLIENT_COUNT = 4


def send_batches(base_url: str, texts: list[str], client_index: int) -> None:
    """Send every `CLIENT_COUNT`-th batch, starting at `client_index`. Raise if a request fails."""
    batches = batched(texts, BATCH_SIZE, strict=False)
    with requests.Session() as session:
        session.trust_env = False
        for batch in islice(batches, client_index, None, CLIENT_COUNT):
            session.post(f"{base_url}/predict", json={"posts": batch}).raise_for_status()
