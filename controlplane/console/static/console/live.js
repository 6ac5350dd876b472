// Keeps the element marked data-live="SECONDS" current. Only what changed is touched, so that scrolling, typing and
// selections survive.
"use strict";

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const alike = old instanceof Element && old.tagName === fresh.tagName;
  if (!alike || old.childNodes.length !== fresh.childNodes.length) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const children = [...fresh.childNodes];
  [...old.childNodes].forEach((child, index) => morph(child, children[index]));
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(20000), redirect: "manual" });
  // The row is gone, or the session is over.
  if (reply.type === "opaqueredirect") return location.reload();
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-live]");
  if (!fresh) throw new Error(`the server answered ${reply.status}`);
  morph(document.querySelector("[data-live]"), fresh);
}

addEventListener("DOMContentLoaded", async () => {
  const seconds = document.querySelector("[data-live]")?.dataset.live;
  while (seconds) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (!document.hidden) document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
});
