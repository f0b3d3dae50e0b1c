// Step time against step number. Time is on a log axis, since a first step may be thousands of
// times the last. Later steps come in buckets, each drawn as its mean with a band for its extremes.

const PLOT_MARGIN = {
  left: 54,
  right: 14,
  top: 8,
  bottom: 22
};

class StepPlot {
  constructor(onSteps) {
    this.canvas = byId("steps");
    this.drawing = new Drawing(this.canvas, this.paint.bind(this));
    byId("series").onchange = () => this.choose();
    byId("log-steps").onchange = () => this.drawing.redraw();
    this.canvas.onpointermove = (event) => this.point(this.bucketAt(event), event);
    this.canvas.onpointerleave = () => this.point(null);
    this.canvas.onclick = (event) => {
      const bucket = this.bucketAt(event);
      const next = bucket.count > 1 && this.buckets[this.buckets.indexOf(bucket) + 1];
      onSteps(bucket.begin, Math.max(bucket.begin + bucket.seconds, next ? next.begin : 0));
    };
  }

  load(process) {
    this.all = [...process.functions, ...process.ranges].filter((each) => each.buckets.length > 0);
    byId("steps-section").hidden = this.all.length === 0;
    byId("series").replaceChildren(
      ...this.all.map((each) => element("option", {},
                        `${each.name} (${numberText(each.first.count + each.later.count)})`)));
    if (this.all.length > 0) this.choose();
  }

  choose() {
    this.series = this.all[byId("series").selectedIndex];
    this.buckets = this.series.buckets;
    const last = this.buckets.at(-1);
    this.count = last.first + last.count;
    byId("steps-note").textContent = "Click a step to see it in the timeline." +
      (this.buckets.some((each) => each.count > 1) ?
          " Later steps are grouped: the line is their mean, and the band their extremes." :
          "");
    this.point(null);
  }

  point(bucket, event) {
    this.pointed = bucket;
    this.drawing.redraw();
    if (!bucket) return;
    const [first, last] = [bucket.first + 1, bucket.first + bucket.count].map(numberText);
    showTip(
      event, bucket.count === 1 ? [`${this.series.name} ${first}`, durationText(bucket.seconds)] : [
        `${this.series.name} ${first} to ${last}`,
        `${durationText(bucket.seconds / bucket.count)} on average`,
        `${durationText(bucket.least)} to ${durationText(bucket.most)}`
      ]);
  }

  get isLog() {
    return byId("log-steps").checked;
  }

  /** Steps count from 1 here. */
  xOf(step) {
    const last = Math.max(this.count, 2);
    const part = this.isLog ? Math.log(step) / Math.log(last) : (step - 1) / (last - 1);
    const {left, right} = PLOT_MARGIN;
    return left + 6 + part * (this.canvas.clientWidth - left - right - 6);
  }

  middleOf(bucket) {
    return this.xOf(bucket.first + (bucket.count + 1) / 2);
  }

  bucketAt(event) {
    const distance = (bucket) => Math.abs(this.middleOf(bucket) - event.offsetX);
    return this.buckets.reduce((best, each) => (distance(each) < distance(best) ? each : best));
  }

  stepMarks() {
    const marks = [1];
    const gap = Math.max(1, roundStep(this.count / 6));
    const next = (mark) => (this.isLog && this.count >= 100 ? mark * 10 :
        this.isLog                                          ? roundStep(mark * 1.5) :
                                                              (Math.floor(mark / gap) + 1) * gap);
    while (next(marks.at(-1)) <= this.count) marks.push(next(marks.at(-1)));
    return marks;
  }

  paint(pen, width, height, colour) {
    const {left, top, bottom} = PLOT_MARGIN;
    const level = (seconds) => Math.log10(Math.max(seconds, 1e-9));
    const low = Math.floor(Math.min(...this.buckets.map((each) => level(each.least))));
    const high =
      Math.max(low + 1, Math.ceil(Math.max(...this.buckets.map((each) => level(each.most)))));
    const yOf = (seconds) =>
      top + ((high - level(seconds)) / (high - low)) * (height - top - bottom);

    pen.textAlign = "right";
    for (let power = low; power <= high; ++power) {
      const y = Math.round(yOf(10 ** power));
      pen.fillStyle = colour("rule");
      pen.fillRect(left, y, width - left, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(momentText(10 ** power, 10 ** power), left - 6, y);
    }
    pen.textAlign = "center";
    for (const step of this.stepMarks()) {
      const label = numberText(step);
      pen.fillRect(Math.round(this.xOf(step)), height - bottom, 1, 4);
      pen.fillText(
        label, Math.min(this.xOf(step), width - pen.measureText(label).width / 2), height - 8);
    }

    const outline = (value) =>
      this.buckets.flatMap((each) => [each.first + 1, each.first + each.count].map(
                             (step) => [this.xOf(step), yOf(value(each))]));
    const trace = (points) => points.forEach((point) => pen.lineTo(...point));
    const mean = (bucket) => bucket.seconds / bucket.count;
    pen.fillStyle = pen.strokeStyle = colour("line");
    pen.globalAlpha = 0.18;
    pen.beginPath();
    trace(outline((each) => each.most));
    trace(outline((each) => each.least).reverse());
    pen.fill();
    Object.assign(pen, {globalAlpha: 1, lineWidth: 1.25, lineJoin: "round"});
    pen.beginPath();
    trace(outline(mean));
    pen.stroke();

    const dot = (bucket, radius) => {
      pen.beginPath();
      pen.arc(this.middleOf(bucket), yOf(mean(bucket)), radius, 0, 2 * Math.PI);
      pen.fill();
    };
    for (const bucket of this.buckets) {
      if (this.xOf(bucket.first + 2) - this.xOf(bucket.first + 1) > 7) dot(bucket, 2.5);
    }
    pen.fillStyle = colour("accent");
    dot(this.pointed ?? this.buckets[0], 4);
  }
}
