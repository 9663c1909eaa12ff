// Charts of many attempts are drawn on a canvas, and those of one attempt as SVG.

const PHASES = ["setup", "rollout", "collect", "verification", "close"];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const legend = (entries) =>
  box("row key", entries.map(([name, text]) => h("span", {}, h("i", { style: { background: `var(--${name})` } }), text)));

function ticks(most, base = 10) {
  const power = base ** Math.floor(Math.log(most / 4) / Math.log(base));
  const step = power * ([1, 2, 5, 10].find((times) => most / (power * times) <= 5) ?? 10);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

// `draw` gets a `mark` function for rectangles that stand for an attempt, which can then be clicked.
function canvasChart(label, height, draw) {
  const canvas = h("canvas", { role: "img", "aria-label": label, style: { height: `${height}px` } });
  const caption = h("p", { class: "key" }, "Point at an attempt, or click to open it.");
  let marks = [];
  const under = ({ offsetX: x, offsetY: y }) =>
    marks.findLast((m) => x >= m.x && x <= m.x + m.width && y >= m.y && y <= m.y + m.height);
  canvas.addEventListener("mousemove", (event) => {
    const mark = under(event);
    canvas.style.cursor = mark ? "pointer" : "";
    if (mark) caption.textContent = [nameOf(mark.row), verdictOf(mark.row), ...marksOf(mark.row), mark.text()].join(" · ");
  });
  canvas.addEventListener("click", (event) => under(event) && openAttempt(under(event).row));
  new ResizeObserver(() => {
    const width = canvas.clientWidth, pen = canvas.getContext("2d");
    if (!width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    marks = [];
    draw(pen, width, (mark) => marks.push(mark));
  }).observe(canvas);
  return [canvas, caption];
}

function timeline(rows) {
  rows = rows.filter((row) => row.phases?.length).sort((a, b) => a.start - b.start);
  if (!rows.length) return soft("No attempt has finished.");
  const endOf = (row) => row.start + largest(row.phases.map(([name, at, seconds]) => (name === "close" ? at : at + seconds)));
  const first = rows[0].start, span = largest(rows.map(endOf)) - first || 1, lanes = [], laneOf = new Map();
  for (const row of rows) {
    const free = lanes.findIndex((end) => end <= row.start), lane = free < 0 ? lanes.length : free;
    lanes[lane] = endOf(row);
    laneOf.set(row, lane);
  }
  const pitch = Math.max(Math.min(26, 520 / lanes.length), 0.5), height = pitch * lanes.length + 22;
  return canvasChart("Attempts over time, by phase", height, (pen, width, mark) => {
    const x = (time) => ((time - first) / span) * (width - 2), thickness = pitch > 6 ? pitch - 4 : pitch;
    const unit = span > 7200 ? 3600 : span > 240 ? 60 : 1, colours = Object.fromEntries(PHASES.map((p) => [p, colour(p)]));
    for (const tick of ticks(span / unit)) {
      const at = x(first + tick * unit);
      pen.fillStyle = colour("line");
      pen.fillRect(at, 0, 1, height - 16);
      pen.fillStyle = colour("soft");
      pen.textAlign = at > width - 40 ? "right" : "left";
      pen.fillText(duration(tick * unit), at, height - 3);
    }
    const ends = { fail: colour("fail"), error: colour("near") };
    for (const row of rows) {
      const y = laneOf.get(row) * pitch, left = x(row.start), length = Math.max(x(endOf(row)) - left, 1);
      pen.fillStyle = colours.close;
      pen.fillRect(left, y, length, thickness);
      for (const [name, at, seconds] of row.phases.filter(([name]) => name !== "close")) {
        pen.fillStyle = colours[name];
        pen.fillRect(x(row.start + at), y, x(first + seconds), thickness);
      }
      if (ends[toneOf(row)]) {
        pen.fillStyle = ends[toneOf(row)];
        pen.fillRect(left, y + thickness * 0.8, length, thickness * 0.2);
      }
      const text = () => row.phases.map(([name, , seconds]) => `${name} ${duration(seconds)}`).join(", ");
      mark({ row, x: left, y, width: length, height: thickness, text });
    }
  });
}

// One bar for each attempt, highest first, with a red line at its own limit.
function peaks(rows, key, words, base) {
  rows = rows.filter((row) => row[key] != null).sort((a, b) => b[key] - a[key]);
  if (!rows.length) return soft("Not measured.");
  const limitOf = (row) => row[`${key}Limit`], height = 200, left = 62;
  const most = 1.08 * largest(rows.map((row) => Math.max(row[key], limitOf(row) ?? 0))) || 1;
  return canvasChart(`Peak ${key} of each attempt`, height, (pen, width, mark) => {
    const y = (value) => (height - 8) * (1 - value / most), pitch = (width - left) / rows.length;
    for (const tick of ticks(most, base)) {
      pen.fillStyle = colour("line");
      pen.fillRect(left, y(tick), width, 1);
      pen.fillStyle = colour("soft");
      pen.textAlign = "right";
      pen.fillText(words(tick), left - 6, y(tick) + 4);
    }
    const [usual, near, limit] = ["rollout", "near", "fail"].map(colour), bar = Math.min(pitch > 4 ? pitch - 2 : pitch, 40);
    rows.forEach((row, index) => {
      const x = left + index * pitch + (pitch - bar) / 2;
      pen.fillStyle = row[key] >= 0.9 * limitOf(row) ? near : usual;
      pen.fillRect(x, y(row[key]), Math.max(bar, 0.5), y(0) - y(row[key]));
      pen.fillStyle = limit;
      if (limitOf(row)) pen.fillRect(left + index * pitch, y(limitOf(row)) - 1, Math.max(pitch, 0.5), 2);
      const text = () => words(row[key]) + (limitOf(row) ? ` of ${words(limitOf(row))}` : ", no limit");
      mark({ row, x, y: 0, width: bar, height, text });
    });
  });
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// `points` are [seconds, value], each of which holds for the time since the point before.
function course(label, points, limit, phases, words, base) {
  if (!points.length) return box("stack", h("h3", {}, label), soft("It ended before it could be measured."));
  const [width, height, left, floor] = [480, 170, 58, 138], begin = Math.min(phases[0]?.[1] ?? 0, points[0][0]);
  const span = points.at(-1)[0] - begin || 1, most = 1.15 * largest([limit, ...points.map((p) => p[1])]) || 1;
  const x = (time) => left + (Math.min(time - begin, span) / span) * (width - left - 4), y = (v) => floor * (1 - v / most);
  const path = points.map(([time, value], index) => `${index ? "V" : `M${left} `}${y(value)}H${x(time)}`).join("");
  const level = (value, name) => svg("line", { class: name, x1: left, x2: width, y1: y(value), y2: y(value) });
  return box("stack", h("h3", {}, label), svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    ticks(most, base).map((tick) => [level(tick, "grid"), svg("text", { x: left - 6, y: Math.max(y(tick) + 4, 9), "text-anchor": "end" }, words(tick))]),
    svg("path", { class: "area", d: `${path}V${floor}H${left}Z` }), svg("path", { class: "line", d: path }),
    limit ? [level(limit, "limit"), svg("text", { class: "limit", x: width - 2, y: y(limit) - 5, "text-anchor": "end" }, `limit ${words(limit)}`)] : [],
    phases.map(([name, at, seconds]) =>
      svg("rect", { x: x(at), y: floor + 4, width: x(at + seconds) - x(at), height: 6, style: { fill: `var(--${name})` } }, svg("title", {}, name))),
    svg("text", { x: left, y: height - 6 }, duration(begin)),
    svg("text", { x: width - 2, y: height - 6, "text-anchor": "end" }, duration(begin + span))));
}
