// Sortable tables, and the kernels' table with its pane of one kernel's text.

const MOST_TABLE_ROWS = 300;

/**
 * A column has a `title` and a `value` to sort by. One with `text` is a number, which that formats,
 * and `share` names the colour of a bar for its size. `kind` is a class for the cells.
 */
class SortedTable {
  constructor(table, columns, sortedBy, onChoice = null) {
    Object.assign(this, {table, columns, onChoice, chosen: null});
    this.sortedBy = columns.find((column) => column.title === sortedBy);
    this.isDescending = Boolean(this.sortedBy.text);
    this.body = element("tbody");
    this.heads =
      columns.map((column) => element("th", {className: column.text ? "number" : ""},
                    element("button", {onclick: () => this.sortBy(column)}, column.title)));
    table.append(element("thead", {}, element("tr", {}, this.heads)), this.body);
  }

  sortBy(column) {
    this.isDescending = column === this.sortedBy ? !this.isDescending : Boolean(column.text);
    this.sortedBy = column;
    this.show(this.items);
  }

  show(items) {
    this.items = items;
    const {value, text} = this.sortedBy;
    const order = text ? (a, b) => value(a) - value(b) : (a, b) => value(a).localeCompare(value(b));
    const sorted = [...items].sort((a, b) => (this.isDescending ? order(b, a) : order(a, b)));
    this.heads.forEach((head, i) => {
      if (this.columns[i] !== this.sortedBy) head.removeAttribute("aria-sort");
      else head.setAttribute("aria-sort", this.isDescending ? "descending" : "ascending");
    });
    const peaks = this.columns.map((column) => column.share &&
        items.reduce((most, item) => Math.max(most, column.value(item)), 0));
    this.rows =
      new Map(sorted.slice(0, MOST_TABLE_ROWS).map((item) => [item, this.row(item, peaks)]));
    this.body.replaceChildren(...this.rows.values());
    const left = items.length - this.rows.size;
    if (left > 0 || items.length === 0) {
      this.body.append(element("tr", {},
        element("td", {className: "faint", colSpan: this.columns.length},
          left > 0 ? `${numberText(left)} more, which another order will show.` : "None.")));
    }
    this.mark(this.chosen);
  }

  row(item, peaks) {
    const row = element("tr", {}, this.columns.map(({value, text, share, kind = ""}, i) => {
      const shown = text ? text(value(item)) : value(item);
      const cell = element("td", {className: text ? "number" : kind}, shown);
      if (kind === "mono") cell.title = shown;
      if (peaks[i]) {
        cell.classList.add("share");
        cell.style.backgroundImage = `linear-gradient(var(--${share}), var(--${share}))`;
        cell.style.backgroundSize = `calc((100% - 20px) * ${value(item) / peaks[i]}) 3px`;
      }
      return cell;
    }));
    if (!this.onChoice) return row;
    const choose = () => this.onChoice(item);
    return Object.assign(
      row, {tabIndex: 0, onclick: choose, onkeydown: (event) => event.key === "Enter" && choose()});
  }

  mark(item) {
    this.chosen = item;
    for (const [each, row] of this.rows) row.classList.toggle("chosen", each === item);
  }
}

const bothTiers = (field) => (kernel) => kernel.compiled[field] + kernel.interpreted[field];
const [launchesOf, secondsOf, bytesOf] = ["launches", "seconds", "bytes"].map(bothTiers);

function tierOf(kernel) {
  if (kernel.interpreted.launches === 0) return kernel.compiled.launches > 0 ? "native" : "";
  return kernel.compiled.launches > 0 ? "both" : "interpreted";
}

const KERNEL_COLUMNS = [
  {title: "Kernel", kind: "mono", value: (kernel) => kernel.name},
  {title: "Source", kind: "mono", value: (kernel) => placeText(kernel.sources[0])},
  {title: "Tier", value: tierOf},
  {title: "Cache level", value: (kernel) => kernel.level},
  {
    title: "Compile time",
    value: (kernel) => kernel.compile_seconds,
    text: durationText,
    share: "compile"
  },
  {title: "Run time", value: secondsOf, text: durationText, share: "run"},
  {title: "Launches", value: launchesOf, text: numberText},
  {
    title: "Per launch",
    value: (kernel) => secondsOf(kernel) / launchesOf(kernel) || 0,
    text: durationText
  },
  {title: "Moved", value: bytesOf, text: sizeText},
  {
    title: "GB/s",
    value: (kernel) => (secondsOf(kernel) && bytesOf(kernel) / secondsOf(kernel) / 1e9),
    text: (rate) => rate.toFixed(1)
  },
];

const codeById = new Map(Object.entries(profile.code));
const textPane = (text) => (text ? [element("pre", {}, text)] : []);

/** A title, what the pane holds, and what it says if that is nothing. */
const KERNEL_TABS = [
  ["Source lines", (kernel) => kernel.sources.map(sourceLine), "No source line is known."],
  ["Graph", (kernel) => textPane(kernel.graph), "Its graph was not recorded."],
  ["IR", (kernel) => textPane(kernel.ir), "It has no IR."],
  [
    "Generated code", (kernel) => textPane(codeById.get(kernel.id)),
    "Code is kept only for the costliest kernels. A copy or a library's product has none."
  ],
];

class Kernels {
  constructor(timeline) {
    this.timeline = timeline;
    this.table =
      new SortedTable(byId("kernels"), KERNEL_COLUMNS, "Run time", (kernel) => this.open(kernel));
    byId("filter").oninput = () => this.filter();
    this.tabs = KERNEL_TABS.map(
      ([title], i) => element("button", {role: "tab", onclick: () => this.showTab(i)}, title));
    this.tab = 0;
    byId("tabs").append(...this.tabs);
    byId("kernel-find").onclick = ({target}) => {
      if (timeline.find(this.process.kernels.indexOf(this.kernel))) reveal("timeline-section");
      else Object.assign(target, {disabled: true, textContent: "None of its spans was kept"});
    };
  }

  load(process) {
    this.process = process;
    this.filter();
    const [first] = this.table.rows.keys();
    byId("kernel").hidden = true;
    if (first) this.open(first, false);
  }

  filter() {
    const wanted = byId("filter").value.toLowerCase();
    this.table.show(this.process.kernels.filter(
      (kernel) => [kernel.name, kernel.id, ...kernel.sources.map(placeText)].some(
        (text) => text.toLowerCase().includes(wanted))));
  }

  open(kernel, isChosen = true) {
    this.kernel = kernel;
    this.table.mark(kernel);
    if (isChosen) this.timeline.mark(this.process.kernels.indexOf(kernel));
    byId("kernel").hidden = false;
    byId("kernel-name").textContent = kernel.name;
    Object.assign(byId("kernel-find"), {disabled: false, textContent: "Find in the timeline"});
    const tier = (label, {launches, seconds}) => launches > 0 &&
      `${amount(launches, `${label} launch`, `${label} launches`)} of ${
        durationText(seconds / launches)}`;
    const causes = this.process.causes.filter((cause) => cause.kernel === kernel.id);
    byId("kernel-facts").textContent = [
      kernel.id,
      kernel.target,
      kernel.compiles > 0 &&
        `compiled by ${kernel.compiler} in ${durationText(kernel.compile_seconds)}`,
      tier("interpreted", kernel.interpreted),
      tier("native", kernel.compiled),
      ...causes.map((cause) => `${cause.event}: ${cause.detail || cause.reason}`),
    ].filter(Boolean).join(" \u00b7 ");
    this.showTab(this.tab);
  }

  showTab(number) {
    this.tab = number;
    this.tabs.forEach((tab, i) => tab.setAttribute("aria-selected", i === number));
    const [, contents, excuse] = KERNEL_TABS[number];
    const nodes = contents(this.kernel);
    byId("pane").replaceChildren(
      element("div", {}, nodes.length > 0 ? nodes : element("p", {className: "faint"}, excuse)));
    byId("pane").scrollTop = 0;
  }
}

function reveal(id) {
  byId(id).scrollIntoView({block: "nearest"});
}
