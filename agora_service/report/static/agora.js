// Conveniences only: every page can be read without this script.
"use strict";

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const rowsIn = (parent) => parent.querySelectorAll(":scope > details, :scope > .row:not(.rules, summary)");

// Hides the rows that do not match, and returns how many tasks are left. A group that matches keeps all its rows.
function filterRows(parent, wanted) {
  let left = 0;
  for (const row of rowsIn(parent)) {
    row.searchText ??= folded(row.querySelector(".label > :first-child").textContent);
    const matches = row.searchText.includes(wanted);
    const inner = row.matches("details") && (row.querySelector(":scope > .timeline") ?? row);
    const found = inner ? filterRows(inner, matches ? "" : wanted) : Number(matches);
    row.hidden = !found;
    left += found;
  }
  return left;
}

const MOST_TASKS_OPENED = 40;

function filterChart(chart, text) {
  const wanted = folded(text.trim());
  const left = filterRows(chart.querySelector(".timeline"), wanted);
  const opens = Boolean(wanted) && left <= MOST_TASKS_OPENED;
  for (const group of chart.querySelectorAll("details:has(> .timeline)")) group.open = opens && !group.hidden;
  chart.querySelector("output").textContent = wanted ? `${left.toLocaleString("en")} task${left === 1 ? "" : "s"}` : "";
  for (const section of document.querySelectorAll("[data-filtered]")) followFilter(section, wanted);
}

// Keeps the rows whose DAG is left in the chart, also those that were folded away.
function followFilter(section, wanted) {
  for (const row of section.querySelectorAll("tbody tr")) {
    row.hidden = Boolean(document.getElementById(row.querySelector("a[href^='#']")?.hash.slice(1))?.closest("[hidden]"));
  }
  for (const table of section.querySelectorAll(".table")) table.hidden = !table.querySelector("tbody tr:not([hidden])");
  for (const more of section.querySelectorAll(".more")) more.open = more.firstElementChild.hidden = Boolean(wanted);
  const left = section.querySelectorAll("tbody tr:not([hidden])").length;
  const status = section.querySelector("[role=status]");
  status.textContent = wanted ? `The timeline's filter leaves ${left.toLocaleString("en")} of these.` : "";
}

for (const chart of document.querySelectorAll(".gantt.long")) {
  const box = chart.querySelector("input[type=search]");
  box.hidden = false;
  box.addEventListener("input", () => filterChart(chart, box.value));
  chart.querySelector(".skip").addEventListener("click", () => chart.querySelector(".end").focus());
}

// A link to a group of a chart opens it, even when the filter has hidden it.
document.addEventListener("click", ({ target }) => {
  const heading = document.getElementById(target.closest("a[href^='#']")?.hash.slice(1));
  if (!heading?.matches(".gantt summary")) return;
  const chart = heading.closest(".gantt");
  const box = chart.querySelector("input[type=search]");
  if (box?.value) filterChart(chart, (box.value = ""));
  for (let group = heading; (group = group.parentElement.closest("details")); ) group.open = true;
});

// A download follows the controls beside it, also before their form is sent.
for (const link of document.querySelectorAll("form a[download]")) {
  const form = link.closest("form");
  const follow = () => (link.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  form.addEventListener("input", follow);
  addEventListener("pageshow", follow);
}

// The service's live pages take in their changed parts, and so keep the reader's place, filter and typing.
const REFRESH_MS = 5000;
const STALE_MS = 3 * REFRESH_MS;
const liveParts = (page) => [...page.querySelectorAll("[data-live], .gantt .viewport")];
const isInUse = (part) => part.querySelector(":focus-visible") || (!getSelection().isCollapsed && getSelection().containsNode(part, true));

function replacePart(part, fresh) {
  if (part.isEqualNode(fresh)) return;
  const scrolled = [...part.querySelectorAll(".table")].map((table) => table.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".table").forEach((table, at) => (table.scrollLeft = scrolled[at] ?? 0));
}

// All parts change or none, so that the page's time is true of each. Returns why they did not, if so.
async function refreshParts() {
  const reply = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) });
  if (reply.status >= 500) return "unanswered";
  const fresh = liveParts(new DOMParser().parseFromString((await reply.text()).replace(/^[^]*?<main/, "<main"), "text/html"));
  const shown = liveParts(document);
  if (reply.ok && shown.some(isInUse)) return "paused";
  if (!reply.ok || fresh.length !== shown.length) {
    location.reload(); // The login has expired, the run is gone, or the page has other parts by now.
    return "waiting";
  }
  shown.forEach((part, index) => replacePart(part, fresh[index]));
  for (const box of document.querySelectorAll(".gantt input[type=search]")) if (box.value) box.dispatchEvent(new Event("input"));
  return null;
}

// A tab that is shown again does not wait for its turn.
function nextTurn() {
  return new Promise((resolve) => {
    document.onvisibilitychange = resolve;
    setTimeout(resolve, REFRESH_MS);
  });
}

async function keepFresh(notice) {
  const markStale = (why) => {
    notice.hidden = !why;
    for (const reason of notice.querySelectorAll("[data-why]")) reason.hidden = reason.dataset.why !== why;
  };
  for (let freshAt = Date.now(); ; ) {
    await nextTurn();
    if (document.hidden) continue;
    const overdue = setTimeout(() => notice.hidden && markStale("waiting"), freshAt + STALE_MS - Date.now());
    const why = await refreshParts().catch(() => "unanswered");
    clearTimeout(overdue);
    markStale(why);
    if (!why) freshAt = Date.now();
  }
}

document.querySelectorAll("[data-stale]").forEach(keepFresh);
