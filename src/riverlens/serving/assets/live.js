// Keeps the page current, and says loudly when it cannot.
"use strict";

const PAUSE_MS = 1500, TIMEOUT_MS = 5000, FAILURES_ALLOWED = 1, MOST_UNFOLDED = 60;
const cutOff = document.getElementById("cut-off");
let tag = null, title = document.title, failures = 0, heard = new Date(), unfolded = [];

const clock = time => time.toLocaleTimeString([], { hourCycle: "h23" });

// Changes only what differs, so that the focus, open folds and typed text stay as they are.
function patch(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  if (node.hasAttribute("data-own") || node.isEqualNode(next)) return;
  const isNewDraft = node.dataset.code !== next.dataset.code;
  for (const { name } of [...node.attributes]) {
    if (!next.hasAttribute(name) && !["open", "disabled"].includes(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const left = [...node.childNodes];
  const children = [...next.childNodes].map(wanted => {
    const found = left.findIndex(one => one.nodeName === wanted.nodeName && key(one) === key(wanted));
    if (found < 0) return wanted;
    const [kept] = left.splice(found, 1);
    patch(kept, wanted);
    return kept;
  });
  left.forEach(one => one.remove());
  children.forEach((child, place) => {
    if (node.childNodes[place] !== child) node.insertBefore(child, node.childNodes[place] ?? null);
  });
  if (isNewDraft) node.dispatchEvent(new Event("newdraft", { bubbles: true }));
}

const key = node => node.getAttribute?.("id");

function show(page) {
  const focused = document.activeElement;
  patch(document.getElementById("live"), page.getElementById("live"));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  document.body.dataset.server = page.body.dataset.server;
  title = page.title;
  showUnseen();
  search();
}

// Without case and accents.
const plain = text => text.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();

// Shows the places that have every typed word in their id, name, badge or basin.
function search() {
  const box = document.getElementById("search");
  if (!box) return;
  const words = plain(box.value).split(/\s+/).filter(Boolean);
  let count = 0;
  for (const basin of document.querySelectorAll(".basin")) {
    const name = basin.querySelector("b").textContent, before = count;
    for (const row of basin.querySelectorAll("li")) {
      const text = plain(`${name} ${row.dataset.site} ${row.querySelector(".who").textContent}`);
      row.hidden = !words.every(word => text.includes(word));
      count += !row.hidden;
    }
    basin.hidden = count === before;
  }
  document.getElementById("quiet")?.toggleAttribute("hidden", !document.querySelector("details.basin:not([hidden])"));
  document.getElementById("found").textContent = words.length ? `${count} found` : "";
  // A few finds are unfolded, and folded again when the search moves on.
  const found = words.length && count <= MOST_UNFOLDED ? [...document.querySelectorAll("details.basin:not([hidden])")] : [];
  unfolded = unfolded.filter(fold => fold.open = found.includes(fold));
  for (const fold of found.filter(fold => !fold.open)) {
    fold.open = true;
    unfolded.push(fold);
  }
}
document.addEventListener("input", event => event.target.id === "search" && search());

// A browser may refuse to keep anything.
const kept = {
  get(name) { try { return JSON.parse(localStorage.getItem(name)); } catch { return null; } },
  set(name, value) { try { localStorage.setItem(name, JSON.stringify(value)); } catch {} },
};
const element = (name, textContent) => Object.assign(document.createElement(name), { textContent });

// What differs from when the reader last marked each place as seen, or first opened it.
function showUnseen(isSeen = false) {
  const fold = document.getElementById("since-seen"), seen = kept.get("seen") ?? {}, lines = [];
  if (!fold) return;
  for (const place of document.querySelectorAll("[data-facts]")) {
    const now = JSON.parse(place.dataset.facts);
    const then = seen[place.value] = (isSeen ? null : seen[place.value]) ?? now;
    const changes = Object.keys(now).filter(fact => now[fact] !== then[fact]);
    const words = changes.map(fact => `${fact} from ${then[fact]} to ${now[fact]}`);
    if (words.length) lines.push(`${place.value}: ${words.join("; ")}.`);
  }
  kept.set("seen", seen);
  if (!fold.firstChild) {
    const button = Object.assign(element("button", "Mark as seen"), { onclick: () => showUnseen(true) });
    fold.append(element("summary"), element("ul"), button);
  }
  const [summary, list] = fold.children;
  summary.textContent = `Since you last looked: ${lines.length} place${lines.length > 1 ? "s" : ""}`;
  list.replaceChildren(...lines.map(line => element("li", line)));
  fold.hidden = !lines.length;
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
    const word = element("b", "Stale");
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
