"""The reports, as Chromium lays them out on a laptop and on a phone."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from support import edit, needs

from fraudops.config.settings import DAY
from fraudops.report import charts
from fraudops.report.axes import Axis
from fraudops.report.days import Days

# A report allows no script, so a page around it takes the measurements.
OBSERVER = """<script>
const seen = {};
function look(frame) {
  const page = frame.contentDocument, box = (element) => element.getBoundingClientRect();
  const all = (selector) => [...page.querySelectorAll(selector)];
  const cut = (text, a = box(text), b = box(text.closest('svg'))) =>
    a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  seen[frame.id] = {
    top: all('h1, p, .card').filter((e) => box(e).bottom < 800).map((e) => e.innerText).join(' '),
    text: page.body.innerText,
    ticks: all('svg text').map((text) => text.textContent),
    cut: all('svg text').filter((text) => cut(text)).map((text) => text.textContent),
    smallest: Math.min(...all('svg text').map((text) => box(text).height)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  };
  document.querySelector('pre').textContent = JSON.stringify(seen);
}</script><pre></pre>"""
FRAME = '<iframe id="{0} {1}" src="{0}.html" width="{1}" height="800" onload="look(this)"></iframe>'
OPTIONS = """--headless --no-sandbox --disable-gpu --disable-background-networking --disable-sync
--disable-component-update --no-first-run --allow-file-access-from-files --enable-logging=stderr"""
WIDTHS = (1100, 390)


def look_at(folder):
    """The measurements of each page in the folder, by its name and the width."""
    needs(chromium := shutil.which("chromium"), "Chromium is not installed")
    frames = [FRAME.format(page.stem, w) for page in folder.glob("*.html") for w in WIDTHS]
    (observer := folder / "observer.html").write_text(OBSERVER + "".join(frames))
    command = [chromium, *OPTIONS.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={folder / 'profile'}", "--dump-dom", observer.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "Content Security Policy" not in done.stderr  # which refuses, and logs, any load
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", done.stdout)[1]))
    assert len(seen) == len(frames)
    return seen


def test_the_reports_lead_with_the_answer_follow_the_registry_and_fit(copied, decayed, tmp_path):
    (pages := tmp_path / "pages").mkdir()

    def keep(moment):
        for name in ("evaluate", "monitor"):
            shutil.copy(copied.layout.data / name / "report.html", pages / f"{moment} {name}.html")

    first = copied.results()
    copied.ingest(decayed)
    checked = copied.monitor()["performance"]
    keep("first")
    edit(copied.layout.root / "pipelines/gbdt.yaml", space={"trees": 40, "learning_rate": 0.2})
    gate = copied.run("gbdt")["changes"][-1]["evidence"]
    keep("retrained")
    copied.rollback()
    keep("restored")
    seen = look_at(pages)

    def a_day(total, days):
        return f"{total['value'] / days:,.0f}"

    saved = a_day(first["leaderboard"][0]["test"]["money_saved"], first["data"]["test_days"])
    gated = gate["figures"]["challenger"]
    expected = {
        "first evaluate": [") is live", f"saved a day\n{saved}\n", first["data"]["test_period"]],
        "first monitor": ["has decayed", a_day(checked["metrics"]["money_saved"], checked["days"])],
        "retrained evaluate": [
            "Version 2 (gbdt) is live",
            a_day(gated["money_saved"], gate["days"]),
        ],
        "retrained monitor": ["Version 2 is live, and not checked", gate["start"][:10]],
        "restored evaluate": ["Version 2 (gbdt) is not live", "rolled back", "Version 1 is live"],
        "restored monitor": [
            "The verdict on version 1 is degraded",
            "Retraining was due",
            "Since that check: Version 1 is live: version 2 was rolled back",
        ],
    }
    for name, page in seen.items():
        assert (page["cut"], page["overflow"]) == ([], 0), name
        assert page["smallest"] >= 11, name
        assert any(re.fullmatch(r"\d+ (Mar|Apr)", tick) for tick in page["ticks"]), name
        assert "Reviewing everything" in page["text"]
        for words in expected[name.rpartition(" ")[0]]:
            assert words in page["top"], name
    assert "Since that check" not in seen["first monitor 390"]["text"]
    assert f"then is {checked['reference_start'][:10]} to" in seen["first monitor 390"]["text"]
    assert "Good customers declined a day" in seen["first evaluate 390"]["top"]
    assert f"precision\t{gated['ap']['value']:.3f}" in seen["retrained evaluate 1100"]["text"]


def test_a_chart_keeps_names_as_text_and_breaks_its_line_at_a_gap():
    x, y = np.array([0, 1, np.nan, 9]) * DAY, np.array([0.1, 0.2, np.nan, 0.1])
    lines = [charts.Line("<b>&", x, y), charts.Line("usual", x[:2], y[:2], "guide")]
    chart = charts.lines("</svg>", lines, Axis("", days=Days(True)), Axis("Share", percent=True))
    drawn = ElementTree.fromstring(charts.document([chart]))
    assert {"</svg>", "<b>&", "10%", "20%", "1 Jan", "10 Jan"} <= set(drawn.itertext())
    line, *_ = (part.get("d") for part in drawn.iter() if part.get("fill") == "none")
    assert line.count("M") == 2
    assert int(ElementTree.fromstring(charts.document([chart] * 3)).get("width")) <= min(WIDTHS)


@pytest.mark.parametrize("values", [[], [0], [7, 7], [-3e9, 2e12], [1e-7, 3e-7], [np.nan]])
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    ticks = Axis("").ticks(np.array(values, float))
    assert 2 <= len(set(ticks.words)) == len(ticks.values) <= 7
    assert not any(value < ticks.values[0] or value > ticks.values[-1] for value in values)
