from crisisflow.evaluation.examples import highlight_words


def test_highlight_words_marks_matches_and_escapes_html():
    html = highlight_words("<b>Flood</b> & flood, floods", ["flood"])
    assert html == "&lt;b&gt;<mark>Flood</mark>&lt;/b&gt; &amp; <mark>flood</mark>, floods"
