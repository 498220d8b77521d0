// Light or dark: the reader's choice, else that of the page around the frame, else the system's.

export function followScheme() {
  const root = document.documentElement;
  const host = window.frameElement?.ownerDocument.documentElement;
  if (host) {
    const follow = () => root.setAttribute("data-scheme", host.classList.contains("dark") ? "dark" : "light");
    new MutationObserver(follow).observe(host, { attributeFilter: ["class"] });
    follow();
    return;
  }
  const toggle = document.getElementById("scheme");
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    const isDark = root.dataset.scheme
      ? root.dataset.scheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.scheme = isDark ? "light" : "dark";
  });
}
