"""The situation report's script, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess

import pytest
from scored_feeds import RuleModel, build_place_columns, render_report

CHROMIUM = shutil.which("chromium")
USER_ACTIONS = """<script>
const states = [];
function clickAndRecord(selector) {
  document.querySelector(selector).dispatchEvent(new MouseEvent("click", { bubbles: true }));
  states.push([
    document.getElementById("status").textContent,
    selectAll("#queue li:not([hidden])").length,
    selectAll(".view:not([hidden]) .marker:not([hidden]) text").map((text) => text.textContent),
  ]);
}
clickAndRecord("h1");
clickAndRecord("#queue [data-action=more]");
clickAndRecord("[name=aid][value='1']");
clickAndRecord("#places [value='1']");
clickAndRecord("[name=aid][value='']");
clickAndRecord(".marker[data-place='0']");
document.title = JSON.stringify(states);
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_paging_filters_and_map_clusters(tmp_path):
    places = [("Marikina", 14.65, 121.1)] * 6 + [("Pasig", 14.55, 121.0)] * 3
    places.append(("Malanday", 14.652, 121.1))
    aid_types = ["rescue"] * 5 + ["food"] * 3 + ["rescue"] * 2
    texts = [f"need {aid} at house {index}" for index, aid in enumerate(aid_types)]
    page = render_report(tmp_path, RuleModel(), {"text": texts, **build_place_columns(places)})
    page = page.replace("script-src ", "script-src 'unsafe-inline'; report-to ")
    (tmp_path / "page.html").write_text(page + USER_ACTIONS, encoding="utf-8")
    options = "--headless --no-sandbox --disable-background-networking --dump-dom".split()
    result = subprocess.run(
        [CHROMIUM, *options, f"--user-data-dir={tmp_path}", (tmp_path / "page.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    assert json.loads(html.unescape(re.search("<title>(.*?)</title>", result.stdout)[1])) == [
        ["First 6 of 10 requests", 6, ["3", "7"]],
        ["10 requests", 10, ["3", "7"]],
        ["3 requests: Food", 3, ["", "2", "1"]],
        ["2 requests: Food, Pasig", 2, ["", "2", "1"]],
        ["3 requests: Pasig", 3, ["3", "7"]],
        ["First 6 of 7 requests: Marikina and nearby", 6, ["3", "7"]],
    ]
