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

// The service's live pages take in their changed parts, and so keep the reader's place, filter and typing.
const REFRESH_MS = 5000;
const liveParts = (page) => [...page.querySelectorAll("[data-live], .gantt .viewport")];

async function refreshParts() {
  const reply = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) });
  if (reply.status >= 500) throw new Error(reply.statusText);
  const fresh = liveParts(new DOMParser().parseFromString((await reply.text()).replace(/^[^]*?<main/, "<main"), "text/html"));
  const shown = liveParts(document);
  if (!reply.ok || fresh.length !== shown.length) return location.reload();
  shown.forEach((part, index) => {
    const isInUse = part.querySelector(":focus-visible") || (!getSelection().isCollapsed && getSelection().containsNode(part, true));
    if (isInUse || part.isEqualNode(fresh[index])) return;
    const scrolled = [...part.querySelectorAll(".table")].map((table) => table.scrollLeft);
    part.replaceChildren(...fresh[index].childNodes);
    part.querySelectorAll(".table").forEach((table, at) => (table.scrollLeft = scrolled[at] ?? 0));
  });
  for (const box of document.querySelectorAll(".gantt input[type=search]")) if (box.value) box.dispatchEvent(new Event("input"));
}

async function keepFresh(staleNotice) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) staleNotice.hidden = await refreshParts().then(() => true, () => false);
  }
}

document.querySelectorAll("[data-stale]").forEach(keepFresh);
