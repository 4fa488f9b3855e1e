// A figure is drawn when it nears the screen, so that a long report opens at once.
const options = { responsive: true, displaylogo: false, showSendToCloud: false };

// The button saves the figure as it is on screen, under a name like "floods-2".
function download(plot) {
  const section = plot.closest("section");
  const title = section.querySelector("h2").textContent.toLowerCase().replace(/\W+/g, "-");
  const number = [...section.querySelectorAll(".plot")].indexOf(plot) + 1;
  return { format: "svg", filename: `${title}-${number}`, width: null, height: null };
}

function draw(plot) {
  watcher.unobserve(plot);
  if (plot.data) return;
  const figure = JSON.parse(plot.nextElementSibling.textContent);
  Plotly.newPlot(plot, { ...figure, config: { ...options, toImageButtonOptions: download(plot) } });
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "400px" },
);
const plots = [...document.querySelectorAll(".plot")];
plots.forEach((plot) => watcher.observe(plot));
addEventListener("beforeprint", () => plots.filter((plot) => plot.checkVisibility()).forEach(draw));

const buttons = document.querySelectorAll("nav button");
for (const chosen of buttons) {
  chosen.addEventListener("click", () => {
    for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
    for (const part of document.querySelectorAll("[data-lead]")) {
      part.hidden = Number(part.dataset.lead) !== Number(chosen.value);
    }
  });
}
