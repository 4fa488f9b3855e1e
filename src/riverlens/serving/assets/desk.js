// Sends the desk's forms, and says what came of them.
"use strict";

// A draft that has just changed cannot be answered for this long, so that no click meets it unread.
const READING_MS = 3000;
const SHOWN_MS = 10000;
const answer = document.getElementById("answer"), by = document.getElementById("by");

function say(text, kind = "") {
  answer.textContent = text;
  answer.className = kind;
  clearTimeout(answer.timer);
  if (text && !kind) answer.timer = setTimeout(say, SHOWN_MS, "");
}

function pause(form, isPaused) {
  form.pauses = (form.pauses ?? 0) + (isPaused ? 1 : -1);
  for (const button of form.querySelectorAll("button")) button.disabled = form.pauses > 0;
}

async function send(form, action) {
  const fields = new FormData(form);
  const texts = action === "reject" ? [] : fields.getAll("texts");
  const act = { ...Object.fromEntries(fields), action, by: by?.value, words: fields.getAll("words"), texts };
  // An act whose answer was lost keeps its id, so that sending it again does it only once.
  const content = JSON.stringify(act);
  if (form.unanswered?.content !== content) {
    form.unanswered = { content, id: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  const reply = await fetch(answer.dataset.desk, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...act, id: form.unanswered.id }),
  });
  say(await reply.text(), !reply.ok ? "refused" : action === "what-if" ? "table" : "");
  form.unanswered = null;
  if (reply.ok && action !== "what-if") form.reset();
}

document.addEventListener("submit", async event => {
  event.preventDefault();
  const form = event.target;
  pause(form, true);
  say("Working…", "waiting");
  try {
    await send(form, event.submitter.value);
  } catch {
    say("The server did not answer. Look at the history, or press the button again.", "refused");
  }
  setTimeout(pause, PAUSE_MS, form, false);
});

// The forecaster's own words are kept, so the new ones are shown beside them.
document.addEventListener("newdraft", ({ target: form }) => {
  if (form.closest("details:not([open])")) return;
  const edited = [...form.querySelectorAll("[name=texts]")].filter(one => one.value !== one.defaultValue);
  const words = edited.map(one => ` It now reads: ${one.defaultValue}`).join("");
  say(`The draft has changed. Read it again.${words}`, "refused");
  pause(form, true);
  setTimeout(pause, READING_MS, form, false);
});

answer.addEventListener("click", () => say(""));
if (by) {
  by.value = kept.get("by") ?? "";
  by.addEventListener("input", () => kept.set("by", by.value));
}
