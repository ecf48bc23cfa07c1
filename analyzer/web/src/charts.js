// What the charts share: Chart.js, the theme's colours and a time axis.

const TICK_SECONDS = [
  1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 1209600,
];

/**
 * A canvas cannot use CSS variables itself.
 * @param {string} name
 */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * Draws or updates a chart in place, which keeps the series that the reader has switched off.
 * @param {string} id
 * @param {string} description for screen readers
 * @param {import("chart.js").ChartConfiguration<"bar" | "scatter">} config
 */
function drawChart(id, description, config) {
  const canvas = byId(id, HTMLCanvasElement);
  canvas.setAttribute("aria-label", description);
  canvas.parentElement?.removeAttribute("hidden");
  Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, locale: "en-US" });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.color = themeColour("muted");
  Chart.defaults.borderColor = themeColour("line");
  const chart = Chart.getChart(canvas);
  if (!chart) return void new Chart(canvas, config);
  const hidden = new Set(
    chart.data.datasets.filter((_, index) => !chart.isDatasetVisible(index)).map((it) => it.label),
  );
  for (const dataset of config.data.datasets) dataset.hidden = hidden.has(dataset.label);
  Object.assign(chart, { data: config.data, options: config.options }).update();
}

/** @param {string} id */
function hideChart(id) {
  const canvas = byId(id, HTMLCanvasElement);
  Chart.getChart(canvas)?.destroy();
  canvas.parentElement?.setAttribute("hidden", "");
}

/** Charts keep the colours that they were made with. */
function forgetCharts() {
  for (const chart of Object.values(Chart.instances)) chart.destroy();
}

/**
 * Chart.js's own time scale would need a date library.
 * @param {number} min milliseconds since the epoch
 * @param {number} max
 */
function timeAxis(min, max) {
  const span = (max - min) / 1000;
  const step = (TICK_SECONDS.find((seconds) => span / seconds <= 7) ?? Math.ceil(span / 7 / 86400) * 86400) * 1000;
  const first = Math.ceil(min / step) * step;
  const label = (/** @type {number} */ time) =>
    time % 86_400_000 === 0
      ? new Date(time).toISOString().slice(5, 10)
      : clockTime(time).slice(0, step < 60_000 ? 8 : 5);
  return {
    type: /** @type {const} */ ("linear"),
    min,
    max,
    offset: false,
    grid: { display: false, offset: false },
    afterBuildTicks: (/** @type {import("chart.js").Scale} */ axis) => {
      axis.ticks = Array.from({ length: Math.floor((max - first) / step) + 1 }, (_, index) => ({
        value: first + index * step,
      }));
    },
    ticks: { maxRotation: 0, callback: (/** @type {string | number} */ time) => label(Number(time)) },
  };
}
