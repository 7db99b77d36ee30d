// Keys, and forms that outlast a lost connection. Without this, the pages work as plain forms.
"use strict";

// The second half of a double click, or a bouncing key, must not decide a case that nobody has read.
const READING_MS = 500;
const shownAt = performance.now();
const problem = document.getElementById("problem");
const note = document.querySelector("[name=note]");
const draft = `note ${location.pathname}`;
let sending = false;

if (note) {
  note.value = sessionStorage.getItem(draft) ?? "";
  note.addEventListener("input", () => sessionStorage.setItem(draft, note.value));
}

addEventListener("pageshow", (event) => event.persisted && location.reload());

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("textarea, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const controls = [...document.querySelectorAll("[data-key]")];
  const control = controls.find((one) => one.dataset.key === event.key.toLowerCase());
  if (!control) return;
  event.preventDefault();
  if (control.matches("a, button")) control.click();
  else control.focus();
});

addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const isVerdict = form.id === "verdict";
  if (sending || (isVerdict && performance.now() - shownAt < READING_MS)) return;
  sending = true;
  let answer;
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(form, event.submitter)),
      signal: AbortSignal.timeout(20000),
    });
    answer = await response.json();
  } catch {
    answer = { problem: "The desk didn't answer. Try again: nothing is saved twice." };
  }
  if (answer.next) {
    if (isVerdict) sessionStorage.removeItem(draft);
    location.assign(answer.next);
  } else {
    problem.textContent = answer.problem;
    problem.hidden = false;
    sending = false;
  }
});
