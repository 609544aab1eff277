// Fetches the page again every two seconds and shows what has changed, without taking away the focus or the reader's place.
"use strict";

const PAUSE_MILLISECONDS = 2000;
const FOCUSABLE = "a, button, input, summary, [tabindex]";

let shown = document.querySelector("main")?.innerHTML;

/** @param {HTMLElement} main @param {HTMLElement} fresh */
function replace(main, fresh) {
  const focused = [...main.querySelectorAll(FOCUSABLE)].findIndex((element) => element === document.activeElement);
  const scrolled = [...main.querySelectorAll(".scrolls")].map((region) => region.scrollLeft);
  for (const details of main.querySelectorAll("details[open]")) {
    fresh.querySelector(`#${details.id}`)?.setAttribute("open", "");
  }
  main.replaceChildren(...fresh.childNodes);
  main.querySelectorAll(".scrolls").forEach((region, index) => {
    region.scrollLeft = scrolled[index] ?? 0;
  });
  const target = main.querySelectorAll(FOCUSABLE)[focused];
  if (target instanceof HTMLElement) {
    target.focus({ preventScroll: true });
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const main = document.querySelector("main");
  if (!response.ok || !fresh || !main) {
    throw new Error(response.statusText);
  }
  const isInUse = document.activeElement instanceof HTMLInputElement || document.getSelection()?.type === "Range";
  if (fresh.innerHTML !== shown && !isInUse) {
    shown = fresh.innerHTML;
    replace(main, fresh);
  }
}

/** @returns {Promise<void>} */
async function follow() {
  if (!document.hidden) {
    const isReached = await refresh().then(
      () => true,
      () => false,
    );
    document.getElementById("stopped")?.toggleAttribute("hidden", isReached);
  }
  setTimeout(follow, PAUSE_MILLISECONDS);
}

setTimeout(follow, PAUSE_MILLISECONDS);
