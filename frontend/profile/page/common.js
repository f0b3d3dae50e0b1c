// What the other scripts share. The profile's text reaches the page only through `element`, as text
// nodes, or through a canvas; nothing here builds markup from a string.

const profile = JSON.parse(document.getElementById("profile").textContent);

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat())
    if (child !== null) node.append(child);
  return node;
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const total = (items, value) => items.reduce((sum, item) => sum + value(item), 0);

/** The first index from `low` up to `high` at which `holds` does, given that it then goes on to. */
function firstWhere(low, high, holds) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const threeDigits = (value) => (value >= 99.95 ? value.toFixed(0) : value.toPrecision(3));

const TIME_UNITS = [[1, "s"], [1e-3, "ms"], [1e-6, "\u00b5s"], [1e-9, "ns"]];
const timeUnit = (seconds) =>
  TIME_UNITS.find(([size]) => seconds >= size * 0.9995) ?? TIME_UNITS[3];

function durationText(seconds) {
  if (!seconds) return "\u2013";
  const [size, unit] = timeUnit(seconds);
  return `${threeDigits(seconds / size)} ${unit}`;
}

/** A mark on an axis, with enough digits to tell it from one that is `step` away. */
function momentText(seconds, step) {
  if (seconds <= 0) return "0";
  const [size, unit] = timeUnit(seconds);
  const decimals = clamp(Math.ceil(-Math.log10(step / size) - 1e-9), 0, 9);
  return `${(seconds / size).toFixed(decimals)} ${unit}`;
}

const numberFormat = new Intl.NumberFormat("en-US", {maximumFractionDigits: 1});
const numberText = (number) => numberFormat.format(number);
const amount = (number, one, many) => `${numberText(number)} ${number === 1 ? one : many}`;

function sizeText(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 5);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${power === 0 ? bytes : threeDigits(bytes / 1024 ** power)} ${unit}`;
}

/** 1, 2 or 5 times a power of ten, and at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

const lineTexts = new Map(profile.lines.map((each) => [`${each.line}:${each.file}`, each.text]));

function placeText(source) {
  return source?.file ? `${source.file.split("/").pop()}:${source.line}` : "";
}

function sourceLine(source) {
  return element("div", {className: "source"},
    element("span", {className: "faint", title: source.file}, placeText(source)),
    (lineTexts.get(`${source.line}:${source.file}`) ?? "").trim());
}

/** Each has a colour, which is the style sheet's variable of that name. */
const GROUPS = [
  ["trace", "Tracing", ["trace", "derivatives"]],
  [
    "plan", "Planning",
    ["simplify", "cut", "fuse", "schedule", "memory plan", "launch table", "bind"]
  ],
  [
    "load", "Caches and loading",
    ["memory cache", "bundle", "disk cache", "remote cache", "module load", "start-up"]
  ],
  [
    "compile", "Compiling",
    ["compile", "worker start", "lowering", "llvm", "nvrtc", "hiprtc", "assemble"]
  ],
  ["memory", "Memory", ["allocation", "copy"]],
  ["interpret", "Interpreted", ["interpret"]],
  ["run", "Compiled code", ["launch", "library", "gpu wait"]],
  ["call", "Calls", ["call", "profiler"]],
  ["range", "Your ranges", ["range"]],
  ["outside", "Outside Hotfuse", ["outside"]],
];
const PHASES = GROUPS.flatMap(([, , phases]) => phases);
const groupOf = (phase) => GROUPS.find(([, , phases]) => phases.includes(phase))?.[0] ?? "call";

function swatch(group) {
  return element("span", {className: "swatch", style: `background: var(--${group})`});
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
  tip.hidden = false;
  const isLow = event.clientY + tip.offsetHeight + 24 > innerHeight;
  tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + (isLow ? -tip.offsetHeight - 10 : 16)}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

/** A canvas that is drawn at most once a frame, in CSS pixels, and again when its look changes. */
class Drawing {
  constructor(canvas, paint) {
    Object.assign(this, {canvas, paint, isDue: false});
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    canvas.addEventListener("pointerleave", hideTip);
  }

  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      const {clientWidth: width, clientHeight: height} = this.canvas;
      if (width === 0) return;
      this.canvas.width = width * devicePixelRatio;
      this.canvas.height = height * devicePixelRatio;
      const pen = this.canvas.getContext("2d");
      pen.scale(devicePixelRatio, devicePixelRatio);
      const style = getComputedStyle(this.canvas);
      pen.font = `11px ${style.fontFamily}`;
      pen.textBaseline = "middle";
      const colours = {};
      const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
      this.paint(pen, width, height, colour);
    });
  }
}

/** Draws as much of `text` as fits in `room`. */
function fitText(pen, text, x, y, room) {
  const start = text.slice(0, 200);
  const fits = (shown) => pen.measureText(shown).width <= room;
  if (fits(start)) return pen.fillText(start, x, y);
  const length = firstWhere(0, start.length, (n) => !fits(`${start.slice(0, n + 1)}\u2026`));
  if (length > 1) pen.fillText(`${start.slice(0, length)}\u2026`, x, y);
}
