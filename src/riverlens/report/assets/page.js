// A figure is drawn when it nears the screen, so that a long report opens at once.
const options = { responsive: true, displaylogo: false, showSendToCloud: false };
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const slider = document.querySelector("nav input");
const NARROW = 600;
const LETTER = 6.5; // pixels, in an axis title

// The button saves the figure as it is on screen, under a name like "floods-14-july-2021-level-6h".
function download(plot, layout) {
  const [section, part] = [plot.closest("section"), plot.closest("[data-lead]")];
  const above = all(section, "h3, summary, .plot").filter((one) => one.checkVisibility());
  const earlier = above.slice(0, above.indexOf(plot));
  const heading = earlier.findLastIndex((one) => !one.matches(".plot"));
  const number = earlier.length - heading;
  const axis = [layout.yaxis2, layout.yaxis, layout.xaxis].find((one) => one?.title?.text);
  const words = [
    section.querySelector("h2").textContent,
    earlier[heading]?.textContent.split(",")[0],
    axis?.title.text.replace(/\(.*/, ""),
    number > 1 && number,
    part && Number(part.dataset.lead) && `${Number(Number(part.dataset.lead).toFixed(2))}h`,
  ];
  const name = words.filter(Boolean).join(" ").toLowerCase().match(/[\p{L}\d.]+/gu).join("-");
  return { format: "svg", filename: name, width: null, height: null };
}

function wrapped(text, letters) {
  const line = new RegExp(`\\S.{0,${Math.max(Math.floor(letters), 8)}}(?=\\s|$)|\\S+`, "g");
  return text.split("<br>").flatMap((part) => part.match(line) ?? []).join("<br>");
}

function merge(into, from) {
  for (const [key, value] of Object.entries(from)) {
    into[key] = value.constructor === Object ? merge(into[key] ?? {}, value) : value;
  }
  return into;
}

// Panels that stand side by side go above each other.
function stack({ data, layout }) {
  const { panels, height } = layout.meta;
  delete layout.grid;
  layout.height = panels * height + 40;
  for (let place = 0; place < panels; place++) {
    const n = place ? place + 1 : "";
    if (!layout[`yaxis${n}`]) {
      layout[`yaxis${n}`] = structuredClone(layout.yaxis);
      data.filter((trace) => trace.xaxis === `x${n}`).forEach((trace) => (trace.yaxis = `y${n}`));
    }
    const foot = place + 1 < panels ? 80 / height : 0;
    const domain = [1 - (place + 1 - foot) / panels, 1 - place / panels];
    merge(layout, {
      [`xaxis${n}`]: { domain: [0, 1], anchor: `y${n}` },
      [`yaxis${n}`]: { domain, anchor: `x${n}` },
    });
  }
  if (layout.coloraxis?.colorbar) merge(layout.coloraxis.colorbar, { lenmode: "fraction", len: 0.8 / panels });
}

function fitPhone(figure, width) {
  const { data, layout } = figure;
  merge(layout, { font: { size: 11 } });
  merge(layout, layout.meta?.narrow ?? {});
  if (layout.meta?.panels) stack(figure);
  delete layout.width;
  for (const [key, axis] of Object.entries(layout).filter(([key]) => /^[xy]axis/.test(key))) {
    const [from, to] = axis.domain ?? [0, 1];
    const labels = layout.yaxis?.type === "category" || layout.yaxis?.ticktext ? 170 : 70;
    const room = (to - from) * (key[0] === "x" ? width - labels : layout.height - 70);
    if (axis.title?.text) {
      merge(axis.title, { text: wrapped(axis.title.text, room / LETTER), font: { size: 11 } });
    }
    if (axis.type === "date") merge(axis, { tickangle: 0, nticks: 4 });
    // Long names would leave no room for the bars.
    const names = key[0] === "y" && (axis.ticktext ?? (axis.type === "category" && data[0].y));
    if (Array.isArray(names)) {
      axis.labelalias = Object.fromEntries(names.map((name) => [name, wrapped(name, 32)]));
      axis.tickfont = { size: 9 };
    }
  }
  for (const { title } of [layout, ...(figure.frames ?? []).map((frame) => frame.layout)]) {
    if (title?.text) merge(title, { text: wrapped(title.text, width / LETTER), font: { size: 11 } });
  }
}

// The same figure or fold at the other leads. A run of parts with rising leads is one group.
function counterpart(element, selector, lead) {
  const part = element.closest("[data-lead]");
  const way = Number(part.dataset.lead) < lead ? "nextElementSibling" : "previousElementSibling";
  let other = part;
  while (other?.dataset.lead && Number(other.dataset.lead) !== lead) other = other[way];
  return other?.dataset.lead && all(other, selector)[all(part, selector).indexOf(element)];
}

// A plot's `zoom` has the axes that the reader has moved: a range, or null once that is undone.
function remember(plot, change) {
  for (const key of Object.keys(change).filter((key) => /^[xy]axis\d*\.(auto)?range/.test(key))) {
    const name = key.split(".")[0];
    const axis = plot.layout[name];
    plot.zoom = { ...plot.zoom, [name]: { title: axis.title?.text, range: axis.autorange ? null : [...axis.range] } };
  }
}

function applyZoom(plot) {
  const change = {};
  for (const [name, { title, range }] of Object.entries(plot.zoom ?? {})) {
    // At another lead, a panel may show another feature.
    if (!plot.layout[name] || plot.layout[name].title?.text !== title) continue;
    if (range) change[`${name}.range`] = [...range];
    else change[`${name}.autorange`] = true;
  }
  if (Object.keys(change).length) Plotly.relayout(plot, change);
}

// A figure that follows the slider has, in `meta.steps`, the x and y of its last traces at each step.
function applyStep(plot) {
  const traces = plot.layout.meta?.steps?.[slider.value];
  if (!traces) return;
  traces.forEach(([x, y], place) => Object.assign(plot.data.at(place - traces.length), { x, y }));
  Plotly.redraw(plot); // Restyling would guess the axes' types anew.
}

function draw(plot) {
  watcher.unobserve(plot);
  if (plot.data) return;
  const figure = JSON.parse(plot.nextElementSibling.textContent);
  const config = { ...options, toImageButtonOptions: download(plot, figure.layout) };
  if (plot.clientWidth < NARROW) fitPhone(figure, plot.clientWidth);
  plot.style.height = plot.style.minHeight = `${figure.layout.height}px`;
  Plotly.newPlot(plot, { ...figure, config }).then(() => {
    applyZoom(plot);
    if (slider) applyStep(plot);
    plot.on("plotly_relayout", (change) => remember(plot, change));
  });
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "400px" },
);
const plots = all(document, ".plot");
plots.forEach((plot) => watcher.observe(plot));
addEventListener("beforeprint", () => plots.filter((plot) => plot.checkVisibility()).forEach(draw));

const buttons = all(document, "nav button");
for (const chosen of buttons) {
  chosen.addEventListener("click", () => {
    const lead = Number(chosen.value);
    for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
    for (const fold of all(document, "[data-lead]:not([hidden]) details")) {
      const other = counterpart(fold, "details", lead);
      if (other) other.open = fold.open;
    }
    const zoomed = all(document, "[data-lead]:not([hidden]) .plot").filter((plot) => plot.zoom);
    for (const part of all(document, "[data-lead]")) part.hidden = Number(part.dataset.lead) !== lead;
    for (const plot of zoomed) {
      const other = counterpart(plot, ".plot", lead);
      if (other) other.zoom = plot.zoom;
      if (other?.data) applyZoom(other);
    }
  });
}

// A site's report links back to its basin's, and the chosen lead goes along either way.
if (/\/sites\/[^/]+\/report\.html$/.test(location.pathname)) {
  const back = { href: "../../report.html", textContent: "← All sites" };
  document.querySelector("nav .sections").prepend(Object.assign(document.createElement("a"), back));
}
for (const link of all(document, "a[href$='report.html']")) {
  link.addEventListener("click", () => {
    const chosen = buttons.find((button) => button.getAttribute("aria-pressed") === "true");
    if (chosen) link.hash = `lead=${chosen.value}`;
  });
}
buttons.find((button) => location.hash === `#lead=${button.value}`)?.click();

// A table that lists reports is sorted by a click on a heading, and reversed by the next.
for (const table of all(document, "table:has(td a[href$='report.html'])")) {
  all(table, "th").forEach((heading, column) => {
    const text = (row) => row.cells[column].textContent;
    const number = (row) => parseFloat(text(row).replaceAll(",", "").replace("−", "-"));
    const sort = () => {
      const way = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of all(table, "th")) other.ariaSort = null;
      heading.ariaSort = way > 0 ? "ascending" : "descending";
      const order = (a, b) => number(a) - number(b) || text(a).localeCompare(text(b), "en", { numeric: true });
      table.tBodies[0].append(...all(table, "tbody tr").sort((a, b) => way * order(a, b)));
    };
    const button = Object.assign(document.createElement("button"), { onclick: sort });
    button.append(...heading.childNodes);
    heading.append(button);
  });
}

slider?.addEventListener("input", () => {
  document.querySelector("nav output").value = JSON.parse(slider.dataset.labels)[slider.value];
  for (const part of all(document, "[data-step]")) part.hidden = part.dataset.step !== slider.value;
  plots.filter((plot) => plot.data).forEach(applyStep);
});
