// Keeps each part marked data-live in step with the node. The pages also work without this.
"use strict";

const EVERY_MS = 2000;
const parts = [...document.querySelectorAll("[data-live]")];
const shown = new Map(parts.map((part) => [part.id, part.innerHTML]));
// A page that answered a form has another address than its job.
const address = parts.find((part) => part.dataset.live)?.dataset.live ?? location.href;

async function refresh() {
  const response = await fetch(address, { signal: AbortSignal.timeout(10000) });
  if (response.redirected) return location.assign(address);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    const isBeingCopied = !getSelection().isCollapsed && getSelection().containsNode(part, true);
    if (fresh && fresh.innerHTML !== shown.get(part.id) && !isBeingCopied) {
      shown.set(part.id, fresh.innerHTML);
      part.replaceChildren(...fresh.childNodes);
    }
  }
}

async function keepFresh() {
  if (!document.hidden) {
    document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, EVERY_MS);
}

if (parts.length > 0) setTimeout(keepFresh, EVERY_MS);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
