// Keeps the page current: fetches it again, and swaps each [data-live] part that changed.
// What a person has typed, opened or selected stays as it is, and a form is sent without leaving the page.
"use strict";

// The second tap of a double tap must not land on whatever takes the button's place.
const DOUBLE_TAP_MS = 400;

const byId = (id) => document.getElementById(id);
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const served = new Map(parts(document).map((part) => [part.id, part.innerHTML]));
const toggled = new Map();
let pressing = false;
let composing = false;
let sending = false;
let formsSent = 0;

addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (pressing = false));
addEventListener("compositionstart", () => (composing = true));
addEventListener("compositionend", () => (composing = false));
addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) toggled.set(details.id, !details.open);
  if (target.closest("#refusal button")) byId("refusal").hidden = true;
});

// Drafts outlast a swap, a reload and signing in again.
const draftOf = (field) => `${location.pathname}#${field.id}`;
const fieldsIn = (part) => part.querySelectorAll("input[id], textarea[id]");
addEventListener("input", ({ target }) => {
  sessionStorage.setItem(draftOf(target), target.type === "checkbox" ? target.checked : target.value);
});

function restoreDrafts(part) {
  for (const field of fieldsIn(part)) {
    const draft = sessionStorage.getItem(draftOf(field));
    if (field.type === "checkbox") field.checked = draft === "true";
    else field.value = draft ?? field.defaultValue;
  }
}

function inUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(part, true);
  return pressing || selected || (composing && part.contains(document.activeElement));
}

function swap(part, html) {
  part.innerHTML = html;
  served.set(part.id, html);
  restoreDrafts(part);
  for (const details of part.querySelectorAll("details")) {
    details.open = toggled.get(details.id) ?? details.open;
  }
}

// The box that has the cursor may come back in another part.
function swapAll(page) {
  const { id, selectionStart, selectionEnd } = document.activeElement;
  for (const fresh of parts(page)) {
    const part = byId(fresh.id);
    if (part && served.get(fresh.id) !== fresh.innerHTML && !inUse(part)) swap(part, fresh.innerHTML);
  }
  const successor = id && byId(id);
  if (!successor || successor === document.activeElement) return;
  successor.focus({ preventScroll: true });
  if (selectionStart != null) successor.setSelectionRange(selectionStart, selectionEnd);
}

function showTrouble(id) {
  for (const banner of ["offline", "signed-out"]) byId(banner).hidden = banner !== id;
}

async function refresh() {
  const before = formsSent;
  try {
    const response = await fetch(location.pathname + location.search, { signal: AbortSignal.timeout(30000) });
    if (!response.ok) return showTrouble(response.status === 401 ? "signed-out" : "offline");
    const page = await parsed(response);
    if (sending || formsSent !== before) return;
    document.title = page.title;
    swapAll(page);
    showTrouble(null);
  } catch {
    showTrouble("offline");
  }
}

function refuse(...words) {
  byId("refusal-text").replaceChildren(...words);
  byId("refusal").hidden = false;
}

async function send(form, address) {
  const body = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  // The dashboard answers with a redirect when it has done what was asked.
  const response = await fetch(address, { method: "POST", body, redirect: "manual" }).catch(() => null);
  if (!response) return refuse("No answer from the dashboard, so this may not have been done.");
  if (response.status === 401) return refuse("You are signed out, so nothing was done.");
  if (response.type !== "opaqueredirect") {
    const why = (await parsed(response)).getElementById("why");
    return refuse(...(why?.childNodes ?? [`The dashboard failed (${response.status}).`]));
  }
  for (const field of fieldsIn(form)) sessionStorage.removeItem(draftOf(field));
  form.reset();
  toggled.delete(form.closest("details")?.id);
  byId(`sent-${address.split("/").pop()}`)?.classList.add("shown");
}

addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.elements.form_token) return;
  event.preventDefault();
  if (sending) return;
  sending = true;
  formsSent += 1;
  const buttons = [...document.querySelectorAll("main form button")];
  for (const button of buttons) button.disabled = true;
  for (const sent of document.querySelectorAll(".sent")) sent.classList.remove("shown");
  byId("refusal").hidden = true;
  const address = submitter?.hasAttribute("formaction") ? submitter.formAction : form.action;
  await Promise.allSettled([send(form, address), new Promise((done) => setTimeout(done, DOUBLE_TAP_MS))]);
  sending = false;
  await refresh();
  for (const button of buttons) button.disabled = false;
});

async function keepCurrent() {
  const start = performance.now();
  if (!document.hidden && !sending) await refresh();
  // A page that is slow to make is asked for less often.
  setTimeout(keepCurrent, Math.min(15000, Math.max(1500, 4 * (performance.now() - start))));
}

addEventListener("visibilitychange", () => document.hidden || refresh());
restoreDrafts(document);
if (served.size) setTimeout(keepCurrent, 500);
