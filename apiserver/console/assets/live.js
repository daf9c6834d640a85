// Asks for the page again and again, and says so when that fails.

import { morph } from "./morph.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 8000;
const TYPING_PAUSE_MS = 150;

/** @param {() => void} onChange Called at the start, after each update, and when the tab is hidden. */
export function keepCurrent(onChange) {
  const page = document.querySelector("main[data-live]");
  const notice = document.getElementById("connection");
  if (!page || !notice) return;
  let timer = 0;
  let request = new AbortController();
  let updatedAt = new Date();

  /** @param {number} delay Only the newest request counts, so a slow answer cannot undo a later one. */
  const updateIn = (delay) => {
    clearTimeout(timer);
    request.abort();
    request = new AbortController();
    if (!document.hidden) timer = setTimeout(update, delay, request);
  };

  /** @param {AbortController} own */
  const update = async (own) => {
    const began = performance.now();
    const deadline = setTimeout(() => own.abort(), PATIENCE_MS);
    const outcome = await load(own.signal);
    clearTimeout(deadline);
    if (own !== request) return;
    if (typeof outcome === "string") {
      const text = `${outcome} This page is from ${updatedAt.toLocaleTimeString()}. Trying again…`;
      if (notice.textContent !== text) notice.textContent = text;
    } else {
      const focused = document.activeElement;
      morph(page, outcome);
      // A row that changes its place loses the focus.
      if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
      updatedAt = new Date();
      onChange();
    }
    notice.hidden = typeof outcome !== "string";
    // A slow server is asked less often.
    updateIn(Math.min(Math.max(INTERVAL_MS, 4 * (performance.now() - began)), PATIENCE_MS));
  };

  page.addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[data-soft][href]");
    if (!(link instanceof HTMLAnchorElement && event instanceof MouseEvent)) return;
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    const list = link.closest(".pager") && link.closest(".card");
    if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView();
    updateIn(0);
  });
  page.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement && target.id === "filter")) return;
    const query = target.value ? `?${new URLSearchParams({ filter: target.value })}` : "";
    history.replaceState(null, "", location.pathname + query);
    updateIn(TYPING_PAUSE_MS);
  });
  addEventListener("popstate", () => updateIn(0));
  document.addEventListener("visibilitychange", () => {
    updateIn(0);
    onChange();
  });
  onChange();
  updateIn(INTERVAL_MS);
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Element | string>} The page as it is now, or a sentence that says why not.
 */
async function load(signal) {
  /** @type {XMLHttpRequest} */
  const request = await new Promise((resolve) => {
    // Unlike fetch, this parses the answer itself, so no script needs the right to turn text into markup.
    const started = new XMLHttpRequest();
    started.open("GET", location.href);
    started.responseType = "document";
    started.addEventListener("loadend", () => resolve(started));
    signal.addEventListener("abort", () => started.abort());
    started.send();
  });
  const { status, responseXML: answer } = request;
  if (!answer) return "The connection to the server is lost.";
  // The session has ended, and the same address now asks to sign in.
  if (status === 401) location.reload();
  const page = answer.getElementById("page");
  if (page && status < 429) return page;
  const failure = answer.getElementById("failure");
  return `The connection to the cluster is lost: ${failure ? failure.textContent : `the server answered ${status}`}.`;
}
