// A figure is drawn when it nears the screen, so that a long report opens at once.
const options = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  toImageButtonOptions: { format: "svg", filename: "riverlens" },
};

function draw(plot) {
  watcher.unobserve(plot);
  if (plot.data) return;
  const figure = JSON.parse(plot.nextElementSibling.textContent);
  Plotly.newPlot(plot, { ...figure, config: options });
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
