import numpy as np
import pandas as pd
import pytest

from crisisflow.data.datasets import build_posts, get_modalities
from crisisflow.types import FUSED, IMAGE, TEXT


@pytest.mark.parametrize(
    ("input_fields", "expected"),
    [
        ({"text", "photos"}, [FUSED, TEXT, IMAGE, ""]),
        ({"text", "tags"}, [TEXT, TEXT, "", ""]),
        ({"photos"}, [IMAGE, "", IMAGE, ""]),
    ],
)
def test_table_modalities_match_post_modalities(input_fields, expected):
    images = [{"path": "a.jpg", "digest": "0" * 32}]
    table = pd.DataFrame({"masked": ["flood", "flood", "", ""], "photos": [images, [], images, []]})
    table = table.assign(text=table["masked"], time=np.nan)
    posts = build_posts(table, "masked", input_fields, None)
    assert get_modalities(table, input_fields).tolist() == expected
    assert [post.modality or "" for post in posts] == expected
