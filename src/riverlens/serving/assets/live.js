// Keeps the page current, and says loudly when it cannot.
"use strict";

const PAUSE_MS = 1500, TIMEOUT_MS = 5000, FAILURES_ALLOWED = 1;
const cutOff = document.getElementById("cut-off");
let tag = null, title = document.title, failures = 0, heard = new Date();

const clock = time => time.toLocaleTimeString([], { hourCycle: "h23" });

// Sections that the reader has opened stay open, and the focus stays where it is.
function show(page) {
  const live = document.getElementById("live"), next = page.getElementById("live");
  for (const section of live.querySelectorAll("details[open]")) {
    page.getElementById(section.id)?.setAttribute("open", "");
  }
  if (!live.isEqualNode(next)) {
    const link = document.activeElement?.getAttribute("href");
    live.replaceWith(next);
    if (link) {
      [...next.querySelectorAll("a")].find(a => a.getAttribute("href") === link)
        ?.focus({ preventScroll: true });
    }
  }
  document.body.dataset.server = page.body.dataset.server;
  title = page.title;
}

async function look() {
  try {
    const answer = await fetch(location.pathname, {
      cache: "no-store",
      headers: tag ? { "If-None-Match": tag } : {},
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (answer.status === 200) {
      show(new DOMParser().parseFromString(await answer.text(), "text/html"));
      tag = answer.headers.get("ETag");
    } else if (answer.status !== 304) {
      throw new Error(answer.statusText);
    }
    [failures, heard] = [0, new Date()];
  } catch {
    failures += 1;
  }
  const isCutOff = failures > FAILURES_ALLOWED;
  if (isCutOff && cutOff.hidden) {
    const word = Object.assign(document.createElement("b"), { textContent: "Stale" });
    const since = `${clock(heard)}, ${heard.toLocaleDateString()}`;
    cutOff.replaceChildren(word, ` No answer from the server since ${since}. What is shown is not current.`);
  }
  cutOff.hidden = !isCutOff;
  document.body.classList.toggle("cut-off", isCutOff);
  const isStale = isCutOff || document.body.dataset.server === "stalled";
  document.title = (isStale && !title.startsWith("STALE") ? "STALE · " : "") + title;
  document.getElementById("contact").textContent = `Server last heard at ${clock(heard)}`;
  setTimeout(look, PAUSE_MS);
}

look();
