// Elements and words. Data only ever becomes a text node, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const box = (name, ...children) => h("div", { class: name }, children);
const soft = (...children) => h("span", { class: "soft" }, children);
const pill = (text, tone = "") => h("span", { class: `pill ${tone}` }, text);
const facts = (rows) =>
  h("dl", { class: "facts" }, rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

function table(headings, rows) {
  const cell = (tag) => (value) => h(tag, {}, value);
  return box("scroll", h("table", {}, h("thead", {}, h("tr", {}, headings.map(cell("th")))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell("td")))))));
}

function tabs(names, chosen, choose) {
  const tab = (name) =>
    h("button", { role: "tab", "aria-selected": String(name === chosen), onclick: () => choose(name) }, name);
  return h("div", { class: "tabs", role: "tablist" }, names.map(tab));
}

const NONE = "–";
const known = (words) => (value) => (value == null ? NONE : words(value));
const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const bytes = known((count) => {
  const power = Math.min(Math.max(Math.floor(Math.log2(Math.abs(count) || 1) / 10), 0), 4);
  const amount = count / 1024 ** power;
  return `${amount >= 1000 ? Math.round(amount) : rounded(amount)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});
const duration = known((seconds) =>
  seconds >= 7200 ? `${rounded(seconds / 3600)} h`
    : seconds >= 120 ? `${rounded(seconds / 60)} min` : `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`);
const cores = known((count) => rounded(count, 2));
const whole = known((count) => count.toLocaleString("en"));
const dollars = known((cost) => `$${cost.toFixed(cost < 0.1 ? 4 : 2)}`);

const nameOf = (row) => row.task + (row.run.k > 1 ? ` #${row.n}` : "");
const toneOf = (row) =>
  row.status !== "scored" ? row.status : row.score === 1 ? "pass" : row.score === 0 ? "fail" : "part";
const verdictOf = (row) =>
  row.status !== "scored" ? row.status : row.score === 1 ? "pass" : row.score === 0 ? "fail" : rounded(row.score);
const marksOf = (row) => [row.cause, ...(row.flags ?? [])].filter(Boolean);
