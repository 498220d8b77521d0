// What a served page asks of its server.

import { say } from "./dom.js";

export const marksUrl = document.body.dataset.marksUrl;
const REFUSALS = { 401: "Log in again to do this.", 403: "You don't have the right to change this run." };
let isAsking = false;

/** The server's answer. Without one, the reader is told why. */
export async function ask(request, doing) {
  if (isAsking) return null;
  isAsking = true;
  say(doing, 600);
  try {
    const headers = { "Content-Type": "application/json", "X-Xray": "1" };
    const response = await fetch(marksUrl, { method: "POST", headers, body: JSON.stringify(request) });
    const answer = await response.json().catch(() => ({}));
    if (response.ok) {
      say("", 0);
      return answer;
    }
    say(answer.error ?? REFUSALS[response.status] ?? `The server failed, with status ${response.status}.`, 10);
  } catch {
    say("The server gave no answer. Reload to see what it stored.", 10);
  } finally {
    isAsking = false;
  }
  return null;
}

/** Makes a change, and shows the new report from its top. */
export async function change(request) {
  if (!(await ask(request, "Diagnosing…"))) return;
  history.scrollRestoration = "manual";
  if (!location.hash.startsWith("#task=")) history.replaceState(null, "", location.href.split("#")[0]);
  location.reload();
}

export function animateActions() {
  for (const control of document.querySelectorAll("[data-action]")) {
    control.addEventListener("click", () => change({ action: control.dataset.action }));
  }
}
