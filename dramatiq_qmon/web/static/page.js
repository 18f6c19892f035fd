// Pages work without this. It adds local times, live refresh, selection and keys.
"use strict";

const REFRESH_MS = 3000;
const EAGER_MS = 500;
const PATIENCE_MS = 45000;
const STALE_MS = 12000;

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const picked = () => all("input[name=job]:checked");
const pulse = one("#pulse");
let pausedByReader = false;
let pointerIsDown = false;

function showLocalTimes(root) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { month: "short", day: "numeric" };
  const seconds = { ...clock, second: "2-digit" };
  for (const element of all("time", root)) {
    const time = new Date(element.dateTime);
    const isToday = time.toDateString() === new Date().toDateString();
    const style = { axis: clock, day, clock: seconds }[element.dataset.style];
    element.textContent = time.toLocaleString(undefined, style ?? (isToday ? seconds : { ...day, ...seconds }));
    element.title = element.dateTime;
  }
}

function whyPaused() {
  if (pausedByReader) return "Paused";
  if (picked().length) return "Paused while rows are selected";
  if (one("#selection :focus-visible")) return "Paused while a row has the focus";
  if (!getSelection().isCollapsed) return "Paused while text is selected";
  return document.hidden ? "Paused" : null;
}

function showState() {
  const count = picked().length;
  const isOffline = !one("#offline").hidden;
  pulse.hidden = !one("main[data-refreshes]");
  pulse.textContent = isOffline ? "Offline" : (whyPaused() ?? "Live");
  pulse.dataset.state = isOffline ? "offline" : whyPaused() ? "paused" : "live";
  for (const group of all("[data-for-selection]")) group.hidden = !count;
  for (const group of all("[data-for-all]")) group.hidden = count > 0;
  for (const label of all("#selected")) label.textContent = `${count} selected:`;
}

// Keeps the reader's place: what is open, what is scrolled, and what has the focus.
function replaceKeepingPlace(old, fresh) {
  const twin = (element) => element.id && one(`#${CSS.escape(element.id)}`, fresh);
  for (const details of all("details[id]", old)) if (twin(details)) twin(details).open = details.open;
  const scrolled = all("pre, .scroll", old).map((element) => [element.scrollLeft, element.scrollTop]);
  const stops = "a[href], button, input, summary, pre";
  const likeness = (element) => element.id || (element.getAttribute("href") ?? element.tagName + element.textContent);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const alike = (root) => all(stops, root).filter((element) => likeness(element) === likeness(focused));
  const successor = focused && alike(fresh)[alike(old).indexOf(focused)];
  old.replaceWith(fresh);
  all("pre, .scroll", fresh).forEach((element, index) => element.scrollTo(...(scrolled[index] ?? [0, 0])));
  successor?.focus({ preventScroll: true });
}

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const main = one("main", page);
  if (!main) throw new Error("something else answered");
  if (whyPaused() || pointerIsDown) return;
  showLocalTimes(page);
  document.title = page.title;
  const [old, fresh] = [one("[data-live]"), one("[data-live]", page)];
  const isSamePage = old && old.id === fresh?.id && main.hasAttribute("data-refreshes");
  if (!isSamePage) one("main").replaceWith(main);
  else if (!old.isEqualNode(fresh)) replaceKeepingPlace(old, fresh);
}

async function keepLive() {
  // The answer to a form has no address to ask again.
  const isAnswerToForm = /\/(repair\/\w+|export)(\/confirm)?$/.test(location.pathname) && one("#problem");
  if (isAnswerToForm) one("main").removeAttribute("data-refreshes");
  while (one("main[data-refreshes]")) {
    await new Promise((wake) => {
      setTimeout(wake, one("[data-eager]") ? EAGER_MS : REFRESH_MS);
      document.onvisibilitychange = wake;
    });
    if (!whyPaused()) {
      const doubt = setTimeout(() => {
        one("#offline").hidden = false;
        showState();
      }, STALE_MS);
      one("#offline").hidden = await refresh().then(() => true, () => false);
      clearTimeout(doubt);
    }
    showState();
  }
}

function move(step) {
  const links = all(".row-link");
  const row = document.activeElement.closest("tr, li, .queue, .card");
  const here = links.findIndex((link) => row?.contains(link));
  links[Math.max(0, Math.min(links.length - 1, here + step))]?.focus();
}

const keys = {
  "/": () => (one("#text") ? one("#text").focus() : one("#search")?.click()),
  j: () => move(1),
  k: () => move(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("input")?.click(),
  p: () => pulse.click(),
  Escape: () => document.activeElement.blur(),
};

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});

addEventListener("click", ({ target }) => {
  if (target === pulse) pausedByReader = !pausedByReader;
  if (target.id === "select-all") for (const box of all("input[name=job]")) box.checked = target.checked;
  if (target.id === "theme") {
    const root = document.documentElement;
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem("qmon-theme", (root.dataset.theme = isDark ? "light" : "dark"));
  }
  showState();
});

addEventListener("click", (event) => {
  if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches("[data-tidy]")) {
    // A short address is easier to share.
    event.preventDefault();
    const given = [...new FormData(form)].filter(([name, value]) => value && `${name}=${value}` !== "sort=time");
    location.assign(`${form.getAttribute("action")}?${new URLSearchParams(given)}`.replace(/\?$/, ""));
  }
  if (!form.matches("[data-download]")) event.submitter?.setAttribute("aria-busy", "true");
});

addEventListener("pageshow", () => {
  for (const button of all("[aria-busy]")) button.removeAttribute("aria-busy");
  showState();
});
addEventListener("pointerdown", () => (pointerIsDown = true));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(name, () => (pointerIsDown = false));
for (const name of ["selectionchange", "focusin", "focusout"]) document.addEventListener(name, showState);

one("#theme").hidden = false;
showLocalTimes(document);
keepLive();
showState();
