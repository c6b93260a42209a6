// Every page works without this script. It adds local times, live updates and a guard on buttons.
"use strict";

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const styles = {
  full: { dateStyle: "medium", timeStyle: "medium" },
  clock: { timeStyle: "short" },
};
const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 1.5 * size) ?? units.at(-1);
  return new Intl.RelativeTimeFormat("en", { numeric: size === 1 ? "auto" : "always" })
    .format(Math.round(seconds / size), unit);
}

function localize() {
  for (const time of document.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const style = styles[time.dataset.style];
    const text = style ? date.toLocaleString([], style) : relative(date);
    if (time.textContent !== text) time.textContent = text;
    time.title = date.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
  }
  // A form that is filled in from a run holds its times in UTC.
  for (const input of document.querySelectorAll("input[data-instant]")) {
    const date = new Date(input.dataset.instant);
    input.value = new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
    delete input.dataset.instant;
  }
  // A filter that came in an address keeps the zone in which it was made.
  for (const input of document.querySelectorAll("input[name=zone]")) {
    input.value ||= zone;
    for (const label of input.form.querySelectorAll(".zone")) label.textContent = input.value;
  }
}

// A live page fetches itself, and replaces each region whose markup has changed.
const regions = (page) => [...page.querySelectorAll("[data-region]")];
const served = new Map(regions(document).map((region) => [region.id, region.innerHTML]));
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const event of ["pointerup", "pointercancel"]) {
  addEventListener(event, () => setTimeout(() => (pressed = false), 100));
}

function replace(old, fresh) {
  const selection = getSelection();
  if (pressed || (!selection.isCollapsed && selection.containsNode(old, true))) return false;
  const controls = () => [...old.querySelectorAll("a, button, summary, input, select, textarea")];
  const identity = (control) => control.href ?? control.name + control.textContent;
  const focused = old.contains(document.activeElement) && identity(document.activeElement);
  const open = [...old.querySelectorAll("details[open][id]")].map((details) => details.id);
  served.set(old.id, fresh.innerHTML);
  old.replaceChildren(...fresh.childNodes);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  if (focused) controls().find((each) => identity(each) === focused)?.focus({ preventScroll: true });
  return true;
}

async function refresh() {
  const notice = document.getElementById("offline");
  let seconds = document.body.dataset.live;
  try {
    if (!document.hidden) {
      const response = await fetch(location.href);
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const current = regions(page).map((fresh) => {
        const old = document.getElementById(fresh.id);
        return !old || served.get(fresh.id) === fresh.innerHTML || replace(old, fresh);
      });
      if (current.every(Boolean)) seconds = page.body.dataset.live;
      notice.hidden = true;
      localize();
    }
  } catch {
    notice.hidden = false;
  }
  if (seconds) setTimeout(refresh, seconds * 1000);
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  // Where the browser does not say that a request was stopped, only a double click is held off.
  if (!window.navigation) setTimeout(release, 2000);
});

function release() {
  for (const form of document.forms) form.ariaBusy = null;
}
window.navigation?.addEventListener("navigateerror", release);

// After Back, a browser puts in what was last typed, but a filter must match the list below it.
for (const form of document.forms) {
  if (form.method === "get") form.autocomplete = "off";
}

addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

localize();
document.querySelector("[aria-invalid=true]")?.focus();
document.querySelector("form[data-continue]")?.requestSubmit();
if (document.body.dataset.live) setTimeout(refresh, document.body.dataset.live * 1000);
