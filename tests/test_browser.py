"""The training report, as Chromium lays it out."""

import html
import json
import re
import shutil
import subprocess

from support import needs

# The report allows no script, so a page around it takes the measurements.
OBSERVER = """<iframe src="report.html" width="1100" height="700" onload="
  const page = this.contentDocument, box = (element) => element.getBoundingClientRect();
  const all = (selector, inside = page) => [...inside.querySelectorAll(selector)];
  const cut = (text, a = box(text), b = box(text.closest('svg'))) =>
    a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  document.querySelector('pre').textContent = JSON.stringify({
    top: all('h1, p, .card').filter((e) => box(e).bottom < 400).map((e) => e.innerText).join(' '),
    labels: all('[id^=matplotlib\\\\.axis]').map(
      (axis) => all(':scope > [id^=text]', axis).map((e) => e.textContent.trim()).join()),
    cut: all('svg text').filter((text) => cut(text)).map((text) => text.textContent),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe><pre></pre>"""
OPTIONS = """--headless --no-sandbox --disable-gpu --disable-background-networking --disable-sync
--disable-component-update --no-first-run --allow-file-access-from-files --enable-logging=stderr"""


def test_the_report_leads_with_its_answer_labels_its_axes_and_loads_nothing(trained, tmp_path):
    needs(chromium := shutil.which("chromium"), "Chromium is not installed")
    results = trained.results()
    shutil.copy(results["report"], tmp_path)
    (observer := tmp_path / "observer.html").write_text(OBSERVER)
    command = [chromium, *OPTIONS.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", observer.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", done.stdout)[1]))

    best, runner_up, *_ = results["leaderboard"]
    saved = best["test"]["money_saved"]
    assert seen["top"].startswith(f"The best detector is {best['pipeline']}")
    assert "{value:,.0f}\n{low:,.0f} to {high:,.0f}".format(**saved) in seen["top"]
    lead = abs(best["test"]["ap"]["value"] - runner_up["test"]["ap"]["value"])
    assert re.search(f"{lead:.3f} .* the runner-up, {runner_up['pipeline']}", seen["top"])
    assert len(seen["labels"]) == 14
    assert seen["labels"].count("") == 1  # the features' bars are named one by one
    assert (seen["cut"], seen["overflow"]) == ([], 0)
    assert "Content Security Policy" not in done.stderr  # which refuses, and logs, any load
