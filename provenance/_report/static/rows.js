// One frame's rows: sortable, failing first and, where there is a server, open to search and marks.

import { button, counted, fill, h, nullable, number, part, percent, scroller } from "./dom.js";
import { ask, change, marksUrl } from "./marks.js";
import { chosen, litRows } from "./state.js";

const collator = new Intl.Collator("en", { numeric: true });

export class RowTable {
  #frame;
  #shown; // the frame's sample, or what a search found
  #order = { name: null, direction: 1 };
  #ticked = new Set();
  #note = h("span", {});
  #scroller = scroller("Rows");
  #markButton = button("Mark as wrong", () => this.#mark(), { class: "primary", disabled: true });
  #wrongColumn;

  constructor(frame) {
    this.#frame = frame;
    this.#shown = frame;
    const [search, marking] = marksUrl ? [this.#searchForm(), this.#markForm()] : [];
    this.element = part("Rows", this.#note, search, this.#scroller, marking);
    this.draw();
  }

  draw() {
    const [frame, shown, lit] = [this.#frame, this.#shown, litRows(this.#frame)];
    const degrees = new Map(frame.positions.map((position, place) => [position, frame.degrees[place]]));
    const rows = shown.positions.map((position, place) => ({
      position,
      place,
      degree: degrees.get(position) ?? null,
      isMarked: shown.marked.includes(position),
      isDropped: frame.dropped.includes(position) && degrees.get(position) === null,
      isLit: lit.has(position),
    }));
    const { columns } = shown;
    const heads = [
      marksUrl && h("th", { scope: "col" }, "Mark"),
      this.#head(null, "Fails"),
      columns.map((c) => this.#head(c, c.name)),
    ];
    const body = this.#sorted(rows).map((row) => this.#row(row, columns));
    fill(this.#scroller.firstChild, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body));
    fill(this.#note, this.#description(rows).filter(Boolean).join(" "));
  }

  #description(rows) {
    const [frame, shown] = [this.#frame, this.#shown];
    const all = `${counted(frame.rows, "row")} of ${frame.name}${frame.parts > 1 ? `, in ${frame.parts} parts` : ""}`;
    const sample = rows.length < frame.rows ? `A sample of ${rows.length} of the ${all}.` : `All ${all}.`;
    const cut = shown.matches > rows.length ? `; these are the first ${rows.length}` : "";
    if (!rows.length && frame.rows && shown === frame) {
      const way = marksUrl ? "Find with no value loads a sample." : "xray ui shows them on request.";
      return [`The ${all} weren't read: the run is large, and they lead to no failed check.`, way];
    }
    return [
      shown.matches == null ? sample : `Found ${number(shown.matches)} of the ${all}${cut}.`,
      shown === frame && frame.check && `Failing rows come first, by the check “${frame.check}”.`,
      shown === frame && chosen.explanation && `${rows.filter((row) => row.isLit).length} highlighted.`,
      shown.columns_left_out && `${counted(shown.columns_left_out, "column")} left out or not stored.`,
    ];
  }

  #sorted(rows) {
    const { name, direction } = this.#order;
    const column = this.#shown.columns.find((each) => each.name === name);
    if (!column) {
      const urgency = (row) =>
        4 * row.isMarked + 2 * (row.degree > 0 || row.isDropped) + row.isLit + (row.degree ?? -0.5) / 2;
      return rows.sort((a, b) => direction * (urgency(b) - urgency(a)));
    }
    const asNumber = (text) => Number(text.replace("inf", "Infinity"));
    return rows.sort((first, second) => {
      const [a, b] = [column.cells[first.place], column.cells[second.place]];
      if (a === null || b === null) return (a === null) - (b === null);
      return direction * ((column.kind === "number" && asNumber(a) - asNumber(b)) || collator.compare(a, b));
    });
  }

  #head(column, label) {
    const name = column?.name ?? null;
    const isSorted = this.#order.name === name;
    const sort = () => {
      this.#order = { name, direction: isSorted ? -this.#order.direction : 1 };
      this.draw();
      this.#scroller.querySelector("[aria-sort] > button").focus();
    };
    const order = this.#order.direction > 0 === Boolean(column) ? "ascending" : "descending";
    const roles = [...(column?.roles ?? []), ...(column?.kind === "masked" ? ["masked"] : [])];
    return h(
      "th",
      { scope: "col", "aria-sort": isSorted && order, class: column?.kind === "number" && "numeric" },
      button(label, sort, { class: "sorter" }),
      roles.map((role) => h("span", { class: `role ${role}` }, role)),
    );
  }

  #row(row, columns) {
    const cell = (column) =>
      h("td", { class: column.kind === "number" && "numeric" }, nullable(column.cells[row.place]));
    const attributes = { class: row.isLit && "lit", title: `Row ${row.position}` };
    return h(
      "tr",
      attributes,
      marksUrl && h("td", {}, this.#control(row)),
      verdict(row, this.#frame.complete),
      columns.map(cell),
    );
  }

  #control({ position, isMarked }) {
    if (isMarked) {
      const takeBack = () => change({ action: "unmark", frame: this.#frame.id, rows: [position] });
      return button("Take back", takeBack, { "aria-label": `Take back the mark on row ${position}` });
    }
    const onchange = (event) => {
      if (event.target.checked) this.#ticked.add(position);
      else this.#ticked.delete(position);
      this.#markButton.disabled = !this.#ticked.size;
      fill(this.#markButton, `Mark as wrong${this.#ticked.size ? ` (${this.#ticked.size})` : ""}`);
    };
    return h("input", {
      type: "checkbox",
      "aria-label": `Mark row ${position}`,
      checked: this.#ticked.has(position),
      onchange,
    });
  }

  #markForm() {
    const options = [
      h("option", {}, "I don't know"),
      this.#frame.columns.map((column) => h("option", {}, column.name)),
    ];
    this.#wrongColumn = h("select", {}, options);
    const hint = h(
      "span",
      { class: "quiet" },
      "Tick the wrong rows. More rows, and the column, make the answer surer.",
    );
    return h(
      "p",
      { class: "actions" },
      this.#markButton,
      h("label", { class: "quiet" }, "Wrong column ", this.#wrongColumn),
      hint,
    );
  }

  #mark() {
    const column = this.#frame.columns[this.#wrongColumn.selectedIndex - 1];
    change({ action: "mark", frame: this.#frame.id, rows: [...this.#ticked], columns: column ? [column.name] : [] });
  }

  #sample() {
    const frame = this.#frame;
    return frame.positions.length ? frame : ask({ action: "sample", frame: frame.id }, "Reading…");
  }

  #searchForm() {
    const searchable = this.#frame.columns.filter((column) => column.kind !== "masked");
    if (!searchable.length) return null;
    const options = searchable.map((column) => h("option", {}, column.name));
    const column = h("select", { "aria-label": "Column to search" }, options);
    const value = h("input", { type: "search", "aria-label": "Value to find", placeholder: "a value, null, >5 or <5" });
    const onsubmit = async (event) => {
      event.preventDefault();
      const request = {
        action: "find",
        frame: this.#frame.id,
        column: searchable[column.selectedIndex].name,
        value: value.value,
      };
      this.#shown = (await (value.value ? ask(request, "Searching…") : this.#sample())) ?? this.#shown;
      this.draw();
    };
    const label = h("span", { class: "quiet" }, "Among all rows, find");
    return h("form", { class: "actions", onsubmit }, label, column, value, h("button", {}, "Find"));
  }
}

function verdict({ degree, isMarked, isDropped }, isComplete) {
  if (isMarked) return h("td", { class: "bad" }, "● marked");
  if (isDropped) return h("td", { class: "bad", title: "It leads to a row whose loss is blamed" }, "○ lost later");
  if (degree === null || (degree === 0 && !isComplete)) return h("td", { class: "quiet", title: "Not known" }, "–");
  if (degree === 0) return h("td", { class: "quiet" }, "no");
  return h(
    "td",
    { class: "bad", title: "Of the checked rows that it leads to" },
    degree === 1 ? "● yes" : `● ${percent(degree)}`,
  );
}
