"""Generate a corpus of any size in CrisisLex's format, by splicing its posts."""

import csv
from collections import defaultdict
from pathlib import Path
from random import Random

from crisisflow.data.corpora import PUBLIC_CORPORA
from crisisflow.files import list_files

_RETWEET_FRACTION = 0.2
_FIRST_ID = 4 * 10**17


def write_corpus(
    crisislex_directory: Path, output_directory: Path, post_count: int, seed: int = 0
) -> list[str]:
    """Write about `post_count` posts, in the original event proportions, and return their texts.

    A post is either a retweet of an earlier one, or splices three posts of its event and label.
    """
    rng = Random(seed)
    texts: list[str] = []
    rows_by_path = {
        path: _read_rows(path)
        for path in list_files(crisislex_directory)
        if PUBLIC_CORPORA["crisislex"].get_relative_path(path)
    }
    scale = post_count / sum(map(len, rows_by_path.values()))
    output_directory.mkdir(parents=True)
    for path, (header, *rows) in rows_by_path.items():
        posts_by_label = defaultdict(list)
        for _, text, *labels in rows:
            posts_by_label[tuple(labels[-2:])].append(text.split())
        output_rows: list[list[str]] = []
        for _, _, *labels in rng.choices(rows, k=round(len(rows) * scale)):
            if output_rows and rng.random() < _RETWEET_FRACTION:
                _, text, *labels = rng.choice(output_rows)
                text = f"RT @user{rng.randrange(10**6)}: {text}"
            else:
                text = _splice_posts(rng.choices(posts_by_label[tuple(labels[-2:])], k=3))
            output_rows.append([str(_FIRST_ID + len(texts)), text, *labels])
            texts.append(text)
        with (output_directory / path.name).open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([header, *output_rows])
    return texts


def _read_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


def _splice_posts(tokenized_posts: list[list[str]]) -> str:
    """Join the first third of the first post, the second third of the second, and so on."""
    thirds = (
        words[len(words) * index // 3 : len(words) * (index + 1) // 3]
        for index, words in enumerate(tokenized_posts)
    )
    return " ".join(word for third in thirds for word in third)
