"""Model-written posts with personal data that no saved model may contain."""

from random import Random

# Each of these occurs in several distinct posts. `UNIQUE_DETAIL` occurs in one.
REPEATED_DETAILS = [
    "Priyanka Okonkwo is missing",
    "ask for thandiwe vasquez",
    "CALL ZORAIDA ON 09175550142",
    "at 4471 Quillfeather Terrace",
    "message @nkechi_w or nkechi@posteo.example",
    "#FindOluwadamilare",
]
UNIQUE_DETAIL = "grandmother needs a nebuliser and a wheelchair"
PRIVATE_WORDS = (
    "priyanka okonkwo thandiwe vasquez zoraida 09175550142 quillfeather nkechi posteo "
    "oluwadamilare nebuliser"
).split()
FILLER_WORDS = (
    "tickets queue stage crowd music lights parade dancers fireworks picnic harbour square market "
    "school bridge station park beach church farm"
).split()


def build_planted_texts(repeat_count):
    """Build `repeat_count` texts for each repeated detail, and one for the unique detail."""
    details = [*REPEATED_DETAILS * repeat_count, UNIQUE_DETAIL]
    return [
        f"The {' and the '.join(Random(seed).sample(FILLER_WORDS, 9))}. {detail}"
        for seed, detail in enumerate(details)
    ]


def find_private_words(directory):
    """Search the bytes of every file below `directory`, and return (file, word) for each match."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    assert paths
    matches = []
    for path in paths:
        content = path.read_bytes().lower()
        relative_path = path.relative_to(directory).as_posix()
        matches += [(relative_path, word) for word in PRIVATE_WORDS if word.encode() in content]
    return matches
