// The task graph: one stop for Tab, within which the arrow keys move.

import { choose, chosen, data, framesOf, litRows, onChoice } from "./state.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function animateFlow() {
  const picture = document.querySelector("#flow .picture");
  const nodes = [...picture.querySelectorAll(".node")]; // in the order of the tasks
  nodes.forEach((node, place) => {
    node.addEventListener("click", () => choose("task", data.tasks[place]));
    node.addEventListener("keydown", (event) => {
      const jumps = { Home: nodes[0], End: nodes.at(-1), Enter: node, " ": node };
      const next = event.key in MOVES ? (neighbour(nodes, node, MOVES[event.key]) ?? node) : jumps[event.key];
      if (!next || event.altKey || event.metaKey) return;
      event.preventDefault();
      choose("task", data.tasks[nodes.indexOf(next)]);
      next.focus({ preventScroll: true });
    });
  });
  onChoice("task", () => {
    const current = nodes[data.tasks.indexOf(chosen.task)];
    for (const node of nodes) {
      node.setAttribute("aria-pressed", node === current);
      node.setAttribute("tabindex", node === current ? 0 : -1);
    }
    reveal(picture, current);
  });
  onChoice("explanation", () => lightFlow(picture, nodes));
  const fit = document.getElementById("fit");
  fit?.removeAttribute("hidden");
  fit?.addEventListener("click", () => fit.setAttribute("aria-pressed", picture.classList.toggle("fitted")));
}

/** The nearest node in that direction, with a preference for those straight ahead. */
function neighbour(nodes, from, [right, down]) {
  const here = from.transform.baseVal[0].matrix;
  const ahead = nodes.map((node) => {
    const there = node.transform.baseVal[0].matrix;
    const [x, y] = [there.e - here.e, there.f - here.f];
    return { node, along: x * right + y * down, aside: Math.abs(x * down + y * right) };
  });
  const distance = (each) => each.along + 2 * each.aside;
  return ahead.filter((each) => each.along > 0).sort((a, b) => distance(a) - distance(b))[0]?.node;
}

/** Scrolls the picture, and never the page. */
function reveal(picture, node) {
  const [view, box] = [picture.getBoundingClientRect(), node.getBoundingClientRect()];
  if (box.left < view.left || box.right > view.right) picture.scrollLeft += box.left - view.left - view.width / 2;
  if (box.top < view.top || box.bottom > view.bottom) picture.scrollTop += box.top - view.top - view.height / 2;
}

function lightFlow(picture, nodes) {
  const lit = nodes.filter((_, place) => framesOf(data.tasks[place]).some((frame) => litRows(frame).size));
  const names = new Set(lit.map((node) => node.dataset.task));
  for (const node of nodes) {
    node.classList.toggle("lit", lit.includes(node));
    node.classList.toggle("dimmed", names.size > 0 && !lit.includes(node));
  }
  for (const link of picture.querySelectorAll(".link")) {
    link.classList.toggle("dimmed", names.size > 0 && !(names.has(link.dataset.from) && names.has(link.dataset.to)));
  }
}
