// The headline figures, the advice and the phases, and what joins the page's parts.

const secondsIn = (phases, name) => phases.find((each) => each.phase === name)?.seconds ?? 0;
const secondsInside = (phases) =>
  total(phases, (each) => (each.phase === "outside" ? 0 : each.seconds));
const usualSteps = (series) =>
  (series.steady.count > 0 ? ["Steady", series.steady] : ["Later", series.later]);

function showHeader() {
  const quote = (word) =>
    (/^[\w+=.,/:@%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const command = profile.command.map(quote).join(" ");
  byId("command").textContent = command;
  if (command) document.title = `${command} \u2013 Hotfuse profile`;
  const badge = (text, kind = "") => element("span", {className: `badge ${kind}`}, text);
  byId("badges").append(badge(durationText(profile.seconds)));
  if (profile.cold) byId("badges").append(badge("empty cache"));
  if (profile.exit_status)
    byId("badges").append(badge(`exit status ${profile.exit_status}`, "bad"));
}

function showTiles(process) {
  const {counts, first_result: first, functions: [step], kernels} = process;
  const tiles = [];
  if (first) {
    tiles.push([
      "To the first result", durationText(first.seconds),
      `${durationText(secondsInside(first.phases))} of it in Hotfuse`
    ]);
  }
  if (step) tiles.push(["First step", durationText(step.first.seconds), step.name]);
  if (step?.later.count > 0) {
    const [label, steps] = usualSteps(step);
    tiles.push([
      `${label} step`, durationText(steps.seconds / steps.count),
      amount(steps.counts.launches / steps.count, "launch", "launches")
    ]);
  }
  const compiling = total(kernels, (kernel) => kernel.compile_seconds);
  tiles.push(
    [
      "Compiles", numberText(counts.compiles),
      `${compiling ? `${durationText(compiling)}, ` : ""}${
        amount(counts.cache_hits, "cache hit", "cache hits")}`
    ],
    [
      "Launches", numberText(counts.launches),
      `${numberText(counts.interpreted_launches)} interpreted`
    ],
    ["Traces", numberText(counts.traces), amount(counts.allocations, "allocation", "allocations")]);
  byId("tiles").replaceChildren(
    ...tiles.map(([label, figure, remark]) => element("div", {className: "tile"},
                   element("div", {className: "faint"}, label), element("b", {}, figure),
                   element("div", {className: "faint", title: remark}, remark))));
}

function commandBox(command) {
  const code = element("code", {}, command);
  const copy = async ({target}) => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(command);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Selected";
    }
  };
  return element("div", {className: "command"}, code, element("button", {onclick: copy}, "Copy"));
}

function showAdvice() {
  byId("advice-section").hidden = profile.advice.length === 0;
  byId("advice").append(...profile.advice.map(
    ({text, command, source}) => element("li", {}, text, source.file ? sourceLine(source) : null,
      command ? commandBox(command) : null)));
}

/** Each has a title, and phases for one step. */
function stretchesOf(process) {
  const stretches = [];
  const add = (title, phases, count = 1) => {
    const each = phases.map(({phase, seconds}) => ({phase, seconds: seconds / count}));
    if (count > 0 && total(each, ({seconds}) => seconds) > 0) stretches.push({title, phases: each});
  };
  if (process.first_result) add("To the first result", process.first_result.phases);
  for (const series of [...process.functions.slice(0, 1), ...process.ranges.slice(0, 3)]) {
    const [label, steps] = usualSteps(series);
    const name = series === process.functions[0] ? "step" : series.name;
    add(`First ${name}`, series.first.phases);
    add(`${label} ${name}`, steps.phases, steps.count);
  }
  add("Whole run", process.whole.phases);
  add("In the background", process.background);
  add("Other threads", process.other_threads);
  return stretches;
}

function showPhases(process) {
  const stretches = stretchesOf(process);
  const rank = (phase) => (PHASES.includes(phase) ? PHASES.indexOf(phase) : PHASES.indexOf("call"));
  const names = [...new Set(stretches.flatMap(({phases}) => phases.map(({phase}) => phase)))].sort(
    (a, b) => rank(a) - rank(b));
  const wholeOf = ({phases}) => total(phases, ({seconds}) => seconds);

  byId("bars").replaceChildren(...stretches.flatMap((stretch) => {
    const parts = names.filter((name) => secondsIn(stretch.phases, name) > 0).map((name) => {
      const seconds = secondsIn(stretch.phases, name);
      const percent = (100 * seconds) / wholeOf(stretch);
      return element("div", {
        className: `${groupOf(name)} ${percent < 1.5 ? "thin" : ""}`,
        style: `flex-grow: ${percent}; background: var(--${groupOf(name)})`,
        onpointermove: (event) =>
          showTip(event, [name, `${durationText(seconds)}, ${percent.toFixed(1)}%`]),
        onpointerleave: hideTip,
      },
        percent >= 9 ? name : null);
    });
    return [
      element("span", {title: stretch.title}, stretch.title),
      element("div", {className: "stack"}, parts), element("b", {}, durationText(wholeOf(stretch)))
    ];
  }));

  const row = (tag, label, text) => element("tr", {}, element(tag, {}, label),
    stretches.map((stretch) => element(tag, {className: "number"}, text(stretch))));
  byId("phases").replaceChildren(row("th", "Phase", ({title}) => title),
    ...names.map((name) => row("td", [swatch(groupOf(name)), name],
                   ({phases}) => durationText(secondsIn(phases, name)))),
    row("td", element("b", {}, "Total"), (stretch) => durationText(wholeOf(stretch))));
}

const CAUSE_COLUMNS = [
  {title: "First at", value: (cause) => cause.first_at, text: durationText},
  {title: "Times", value: (cause) => cause.count, text: numberText},
  {title: "Event", value: (cause) => cause.event},
  {title: "Of", kind: "mono", value: (cause) => cause.subject},
  {title: "Source", kind: "mono", value: (cause) => placeText(cause.source)},
  {title: "Reason", value: (cause) => cause.reason},
  {title: "What differed", kind: "prose", value: (cause) => cause.detail || cause.what},
];

function showTrials() {
  byId("trials-section").hidden = profile.trials.length === 0;
  const columns = [
    {title: "Target", value: (each) => each.target},
    {title: "Compiler", value: (each) => each.compiler},
    {title: "Kernel", kind: "mono", value: (each) => each.name},
    {title: "Time", value: (each) => each.seconds, text: durationText, share: "compile"},
    {title: "Code", value: (each) => each.bytes, text: (bytes) => (bytes ? sizeText(bytes) : "")},
    {title: "Error", kind: "prose", value: (each) => each.error},
  ];
  new SortedTable(byId("trials"), columns, "Time").show(profile.trials.flatMap((trial) => {
    const start =
      {name: "(starting the compiler)", seconds: trial.start_seconds, bytes: 0, error: ""};
    return [start, ...trial.kernels].map(
      (each) => ({...each, target: trial.target, compiler: trial.compiler}));
  }));
}

function showProcesses() {
  const timeline = new Timeline((number) => {
    kernels.open(timeline.process.kernels[number]);
    reveal("kernel");
  });
  const kernels = new Kernels(timeline);
  const showMoments = (begin, end) => {
    timeline.frame(begin, end);
    reveal("timeline-section");
  };
  const steps = new StepPlot(showMoments);
  const causes = new SortedTable(byId("causes"), CAUSE_COLUMNS, "Times", (cause) => {
    causes.mark(cause);
    showMoments(cause.first_at - 1e-3, cause.first_at + 4e-3);
  });

  const choice = byId("process");
  choice.append(...profile.processes.map(({name, pid}) => element("option", {}, `${name} ${pid}`)));
  byId("process-choice").hidden = profile.processes.length < 2;
  choice.onchange = () => {
    const process = profile.processes[choice.selectedIndex];
    showTiles(process);
    showPhases(process);
    for (const part of [timeline, steps, kernels]) part.load(process);
    causes.show(process.causes);
  };
  choice.onchange();
}

showHeader();
if (profile.processes.length === 0) {
  byId("unused").hidden = false;
  document.querySelector("main").hidden = true;
} else {
  showAdvice();
  showTrials();
  showProcesses();
}
