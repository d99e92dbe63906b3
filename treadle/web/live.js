// Keeps the page current: fetches it again, and swaps each [data-live] part that changed.
// What a person has typed, opened or selected stays as it is.
"use strict";

const parts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(parts(document).map((part) => [part.id, part.innerHTML]));
const toggled = new Map();
let pressing = false;

addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (pressing = false));
addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) toggled.set(details.id, !details.open);
});

function inUse(part) {
  const selection = getSelection();
  const typing = part.contains(document.activeElement) && document.activeElement.matches("input, textarea");
  return pressing || typing || (!selection.isCollapsed && selection.containsNode(part, true));
}

function swap(part, html) {
  const typed = [...part.querySelectorAll("input[id], textarea[id]")];
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.innerHTML = html;
  served.set(part.id, html);
  for (const { id, value } of typed) {
    const field = document.getElementById(id);
    if (field) field.value = value;
  }
  for (const details of part.querySelectorAll("details")) {
    details.open = toggled.get(details.id) ?? details.open;
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.pathname + location.search, { signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const fresh of parts(page)) {
    const part = document.getElementById(fresh.id);
    if (served.get(fresh.id) !== fresh.innerHTML && !inUse(part)) swap(part, fresh.innerHTML);
  }
}

async function keepCurrent() {
  const start = performance.now();
  if (!document.hidden) {
    document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  }
  // A page that is slow to make is asked for less often.
  setTimeout(keepCurrent, Math.min(15000, Math.max(1500, 4 * (performance.now() - start))));
}

setTimeout(keepCurrent, 500);
