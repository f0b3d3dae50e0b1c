// The timeline. Each lane's spans are dealt into rows in which none overlap, so that a search finds
// the span at a moment. A frame then costs a search for each pixel, however many spans there are.

const ROW_HEIGHT = 18;
const RULER_HEIGHT = 22;
const LANE_GAP = 8;
const GUTTER = 124;
const MOST_ROWS = 12;  // Of ranges, and again of other spans. Deeper ones are not drawn.
const MOST_LANES = 48;
const SHORTEST_VIEW = 2e-7;

class Row {
  constructor(columns) {
    Object.assign(this, {columns, indices: [], begins: [], ends: []});
  }

  /** The first span, from `low` on, that ends after `moment`. */
  after(moment, low = 0) {
    return firstWhere(low, this.ends.length, (i) => this.ends[i] > moment);
  }
}

function dealIntoRows(columns, rangePhase) {
  const [ranges, others] = [[], []];
  for (let i = 0; i < columns.begin_ns.length; ++i) {
    const rows = columns.phase[i] === rangePhase ? ranges : others;
    const begin = columns.begin_ns[i] / 1e9;
    let depth = 0;
    // The two ends of neighbours were rounded apart, so they may cross by a nanosecond.
    while (depth < rows.length && rows[depth].ends.at(-1) > begin + 1.5e-9) ++depth;
    if (depth === MOST_ROWS) continue;
    const row = (rows[depth] ??= new Row(columns));
    row.indices.push(i);
    row.begins.push(begin);
    row.ends.push(begin + columns.duration_ns[i] / 1e9);
  }
  return [...ranges, ...others];
}

/** A lane that stands for the steps whose spans were not kept, with a span for each bucket. */
function laneOfSteps(series, names) {
  const spans = {begin_ns: [], duration_ns: [], name: [], phase: [], kernel: []};
  const call = names.push("call") - 1;
  series.buckets.forEach(({first, count, begin, seconds}, i) => {
    const next = count > 1 ? series.buckets[i + 1] : null;
    const last = count > 1 ? ` to ${numberText(first + count)}` : "";
    spans.begin_ns.push(begin * 1e9);
    spans.duration_ns.push((next ? next.begin - begin : seconds) * 1e9);
    spans.name.push(names.push(`${series.name} ${numberText(first + 1)}${last}`) - 1);
    spans.phase.push(call);
    spans.kernel.push(-1);
  });
  return {name: "all steps, grouped", kind: "steps", spans};
}

class Timeline {
  constructor(onKernel) {
    this.canvas = byId("timeline");
    this.drawings = [
      new Drawing(this.canvas, this.paint.bind(this)),
      new Drawing(byId("overview"), this.paintOverview.bind(this)),
    ];
    this.onKernel = onKernel;
    this.listenToPointer();
    this.listenToOverview();
    this.listenToControls();
    byId("legend").append(
      ...GROUPS.slice(0, -1).map(([group, label]) => element("span", {}, swatch(group), label)));
  }

  load(process) {
    this.process = process;
    this.names = [...process.names];
    this.kernel = -1;
    const kinds = ["thread", "steps", "gpu", "background", "compiler"];
    const stepped = process.dropped_spans > 0 ? process.functions.slice(0, 1) : [];
    const lanes =
      [...process.lanes, ...stepped.map((series) => laneOfSteps(series, this.names))].filter(
        (lane) => lane.spans.begin_ns.length > 0);
    this.groups = this.names.map(groupOf);
    const size = (lane) => lane.spans.begin_ns.length;
    const busiest = new Set([...lanes].sort((a, b) => size(b) - size(a)).slice(0, MOST_LANES));
    let top = RULER_HEIGHT;
    this.lanes = lanes.filter((lane) => busiest.has(lane))
                   .sort((a, b) => kinds.indexOf(a.kind) - kinds.indexOf(b.kind))
                   .map((lane) => {
                     const rows = dealIntoRows(lane.spans, process.names.indexOf("range"));
                     const placed = {...lane, rows, top};
                     rows.forEach((row, i) => (row.top = top + LANE_GAP / 2 + i * ROW_HEIGHT));
                     top += rows.length * ROW_HEIGHT + LANE_GAP;
                     return placed;
                   });
    this.rows = this.lanes.flatMap((lane) => lane.rows);
    this.end = Math.max(profile.seconds, SHORTEST_VIEW, ...this.rows.map((row) => row.ends.at(-1)));
    this.canvas.style.height = `${top + 1}px`;

    const notes = [];
    if (process.dropped_spans > 0) {
      notes.push(`${amount(process.dropped_spans, "span was", "spans were")} not kept, so that ` +
        "memory stays bounded. Every figure on this page still counts them.");
    }
    if (lanes.length > MOST_LANES) notes.push(`These are the ${MOST_LANES} busiest threads.`);
    Object.assign(byId("dropped"), {hidden: notes.length === 0, textContent: notes.join(" ")});
    this.showStart();
  }

  /** From the first use of Hotfuse to the first result, or to the last compile if that is soon. */
  showStart() {
    const {begin, first_result: first} = this.process;
    const result = first?.seconds ?? this.end;
    const compiles = this.lanes.filter((lane) => lane.kind === "compiler");
    const compiled = Math.max(result, ...compiles.map((lane) => lane.rows[0].ends.at(-1)));
    this.frame(begin, compiled - begin < 40 * (result - begin) ? compiled : result, 0.04);
  }

  frame(begin, end, margin = 0.1) {
    this.show(begin - (end - begin) * margin, end + (end - begin) * margin);
  }

  show(from, to) {
    const length = clamp(to - from, SHORTEST_VIEW, this.end);
    this.from = clamp((from + to - length) / 2, 0, this.end - length);
    this.to = this.from + length;
    const text = (moment) => momentText(moment, length / 100);
    byId("view").value = `${text(this.from)} to ${text(this.to)}`;
    this.drawings.forEach((drawing) => drawing.redraw());
  }

  zoom(factor, centre = (this.from + this.to) / 2) {
    const length = this.to - this.from;
    const scale = clamp(length * factor, SHORTEST_VIEW, this.end) / length;
    this.show(centre + (this.from - centre) * scale, centre + (this.to - centre) * scale);
  }

  pan(seconds) {
    this.show(this.from + seconds, this.to + seconds);
  }

  mark(kernel) {
    this.kernel = kernel;
    this.drawings[0].redraw();
  }

  /** Shows the longest span of a kernel. False if none was kept. */
  find(kernel) {
    let best = null;
    for (const {columns, indices, begins, ends} of this.rows) {
      indices.forEach((index, i) => {
        if (columns.kernel[index] !== kernel) return;
        if (!best || ends[i] - begins[i] > best[1] - best[0]) best = [begins[i], ends[i]];
      });
    }
    if (best) this.frame(...best, 0.5);
    return best !== null;
  }

  get secondsPerPixel() {
    return (this.to - this.from) / (this.canvas.clientWidth - GUTTER);
  }

  momentAt(event) {
    return this.from + (event.offsetX - GUTTER) * this.secondsPerPixel;
  }

  spanAt(event) {
    const row = this.rows.find(({top}) => event.offsetY >= top && event.offsetY < top + ROW_HEIGHT);
    if (!row || event.offsetX < GUTTER) return null;
    const [moment, slack] = [this.momentAt(event), 2 * this.secondsPerPixel];
    const next = row.after(moment);
    const i = [next, next - 1].find(
      (at) => row.begins[at] <= moment + slack && row.ends[at] >= moment - slack);
    if (i === undefined) return null;
    const [name, phase, kernel] =
      ["name", "phase", "kernel"].map((key) => row.columns[key][row.indices[i]]);
    const {names} = this;
    return {begin: row.begins[i], end: row.ends[i], name: names[name], phase: names[phase], kernel};
  }

  describe(span) {
    const kernel = this.process.kernels[span.kernel];
    const seconds = span.end - span.begin;
    return [
      span.name,
      `${span.name === span.phase ? "" : `${span.phase}: `}${durationText(seconds)}, ` +
        `from ${momentText(span.begin, Math.max(seconds, 1e-9) / 10)}`,
      kernel?.name !== span.name && kernel?.name,
      placeText(kernel?.sources[0]),
    ];
  }

  listenToPointer() {
    const {canvas} = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = {x: event.clientX, hasMoved: false};
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (drag && (drag.hasMoved || Math.abs(event.clientX - drag.x) > 3)) {
        this.pan((drag.x - event.clientX) * this.secondsPerPixel);
        drag = {x: event.clientX, hasMoved: true};
        return hideTip();
      }
      const span = this.spanAt(event);
      canvas.style.cursor = span?.kernel >= 0 ? "pointer" : "";
      if (span) showTip(event, this.describe(span));
      else hideTip();
    };
    canvas.onpointerup = (event) => {
      const span = drag && !drag.hasMoved ? this.spanAt(event) : null;
      if (span?.kernel >= 0) this.onKernel(span.kernel);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.ondblclick = (event) => {
      const span = this.spanAt(event);
      if (span) this.frame(span.begin, span.end);
      else this.zoom(0.25, this.momentAt(event));
    };
    // The wheel alone scrolls the page, until the timeline has been clicked.
    canvas.addEventListener("wheel", (event) => {
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (!isSideways && !event.ctrlKey && !event.metaKey && document.activeElement !== canvas)
        return;
      event.preventDefault();
      const pixels = (isSideways ? event.deltaX : event.deltaY) * (event.deltaMode ? 30 : 1);
      if (isSideways) this.pan(pixels * this.secondsPerPixel);
      else this.zoom(2 ** clamp(pixels / 120, -1, 1), this.momentAt(event));
    }, {passive: false});
  }

  listenToOverview() {
    const canvas = byId("overview");
    const momentAt = (event) =>
      this.end * clamp((event.offsetX - GUTTER) / (canvas.clientWidth - GUTTER), 0, 1);
    let start = null;
    canvas.onpointerdown = (event) => {
      start = {x: event.offsetX, moment: momentAt(event)};
      canvas.setPointerCapture(event.pointerId);
      this.pan(start.moment - (this.from + this.to) / 2);
    };
    canvas.onpointermove = (event) => {
      if (!start || Math.abs(event.offsetX - start.x) < 3) return;
      this.show(Math.min(start.moment, momentAt(event)), Math.max(start.moment, momentAt(event)));
    };
    canvas.onpointerup = canvas.onpointercancel = () => (start = null);
  }

  listenToControls() {
    const [closer, further] = [() => this.zoom(0.5), () => this.zoom(2)];
    const [left, right] = [-0.2, 0.2].map((part) => () => this.pan((this.to - this.from) * part));
    byId("zoom-in").onclick = closer;
    byId("zoom-out").onclick = further;
    byId("view-all").onclick = () => this.show(0, this.end);
    byId("view-first").onclick = () => this.showStart();
    const keys = {
      w: closer,
      "+": closer,
      s: further,
      "-": further,
      a: left,
      ArrowLeft: left,
      d: right,
      ArrowRight: right
    };
    this.canvas.onkeydown = (event) => {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    };
  }

  /** Calls `visit` with the left, the width and the index of each span that has a pixel. */
  eachVisible(row, from, to, width, visit) {
    const scale = (width - GUTTER) / (to - from);
    for (let i = row.after(from); i < row.ends.length && row.begins[i] < to;) {
      const pixel = (moment) => clamp(Math.floor((moment - from) * scale), 0, width - GUTTER);
      const left = pixel(row.begins[i]);
      const right = Math.max(left + 1, pixel(row.ends[i]));
      visit(GUTTER + left, right - left, row.indices[i]);
      i = row.after(from + right / scale, i + 1);
    }
  }

  paintRuler(pen, width, height, colour, marker) {
    const step = roundStep(110 * this.secondsPerPixel);
    for (let n = Math.ceil(this.from / step); n * step <= this.to; ++n) {
      const x = Math.round(GUTTER + (n * step - this.from) / this.secondsPerPixel);
      pen.fillStyle = colour("rule");
      pen.fillRect(x, 6, 1, height);
      pen.fillStyle = colour("faint");
      const label = momentText(n * step, step);
      const right = x + 4 + pen.measureText(label).width;
      const isCovered = marker && x < marker.right && right > marker.left;
      if (right < width && !isCovered) pen.fillText(label, x + 4, 13);
    }
  }

  paintRow(row, pen, width, colour) {
    const {phase, name, kernel} = row.columns;
    this.eachVisible(row, this.from, this.to, width, (x, length, index) => {
      pen.fillStyle = colour(this.groups[phase[index]]);
      pen.fillRect(x, row.top, length > 3 ? length - 1 : length, ROW_HEIGHT - 1);
      pen.fillStyle = colour("on-span");
      if (length > 26) {
        fitText(pen, this.names[name[index]], x + 4, row.top + ROW_HEIGHT / 2, length - 8);
      }
      if (this.kernel < 0 || kernel[index] !== this.kernel) return;
      pen.fillStyle = colour("ink");
      pen.fillRect(x, row.top + ROW_HEIGHT - 3, length > 3 ? length - 1 : length, 2);
    });
  }

  paint(pen, width, height, colour) {
    const marker = this.marker(pen, width);
    this.paintRuler(pen, width, height, colour, marker);
    for (const lane of this.lanes) {
      pen.fillStyle = colour("rule");
      pen.fillRect(0, lane.top, width, 1);
      pen.fillStyle = colour(lane.kind === "thread" ? "ink" : "faint");
      fitText(pen, lane.name, 0, lane.top + (LANE_GAP + ROW_HEIGHT) / 2, GUTTER - 8);
      for (const row of lane.rows) this.paintRow(row, pen, width, colour);
    }
    if (!marker) return;
    pen.fillStyle = colour("accent");
    pen.fillRect(marker.x - 0.75, 5, 1.5, height);
    pen.fillText(marker.label, marker.left + 4, 13);
  }

  /** Where the first result's line and its label go, if that is in view. */
  marker(pen, width) {
    const result = this.process.first_result?.seconds;
    if (!(result >= this.from && result <= this.to)) return null;
    const [x, label] = [GUTTER + (result - this.from) / this.secondsPerPixel, "first result"];
    const room = pen.measureText(label).width + 8;
    const left = x + room > width ? x - room : x;
    return {x, label, left, right: left + room};
  }

  paintOverview(pen, width, height, colour) {
    pen.fillStyle = colour("faint");
    pen.fillText("whole run", 0, height / 2);
    pen.fillStyle = colour("sunken");
    pen.fillRect(GUTTER, 0, width, height);
    const lanes = this.lanes.slice(0, 6);
    const band = (height - 6) / lanes.length;
    lanes.forEach((lane, number) => {
      for (const row of lane.rows) {
        this.eachVisible(row, 0, this.end, width, (x, length, index) => {
          pen.fillStyle = colour(this.groups[row.columns.phase[index]]);
          pen.fillRect(x, 3 + number * band, length, band - 0.5);
        });
      }
    });
    const scale = (width - GUTTER - 2) / this.end;
    const box =
      [GUTTER + 1 + this.from * scale, 1, Math.max(1, (this.to - this.from) * scale), height - 2];
    pen.strokeStyle = colour("accent");
    pen.lineWidth = 1.5;
    pen.strokeRect(...box);
  }
}
