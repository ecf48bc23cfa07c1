// When each source spoke about an episode.

/** @type {?{from: number, to: number, count: number}} */
let leftOutSpan = null;

/** @param {Story} story */
function drawMessageTimes({ episode, messages }) {
  if (messages.length === 0) return hideChart("timeline-chart");
  const lanes = [...new Set(messages.map((it) => it.source))].sort();
  const times = [episode.started_at, episode.ended_at ?? episode.last_seen_at, ...messages.map((it) => it.time)].map(
    Date.parse,
  );
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const margin = Math.max((to - from) / 50, 1000);
  const datasets = [...new Set(messages.map((it) => it.outcome))].map((outcome) => ({
    label: outcome,
    data: messages
      .filter((it) => it.outcome === outcome)
      .map((it) => ({ x: Date.parse(it.time), y: lanes.indexOf(it.source) })),
    backgroundColor: themeColour({ failure: "bad", success: "good" }[outcome] ?? "muted"),
    pointStyle: outcome === "failure" ? "circle" : "rectRot",
    pointRadius: outcome === "failure" ? 3.5 : 6,
    borderWidth: 0,
  }));
  const cut = messages.findIndex((_, index) => index > 0 && leftOutBefore(messages, index) > 0);
  leftOutSpan =
    cut < 0
      ? null
      : {
          from: Date.parse(messages[cut - 1].time),
          to: Date.parse(messages[cut].time),
          count: leftOutBefore(messages, cut),
        };
  drawChart("timeline-chart", `When the ${counted(messages.length, "message")} listed below came`, {
    type: "scatter",
    data: { datasets },
    plugins: [{ id: "left-out", beforeDatasetsDraw: shadeLeftOut }],
    options: {
      scales: {
        x: timeAxis(from - margin, to + margin),
        y: {
          min: -0.5,
          max: lanes.length - 0.5,
          border: { display: false },
          afterBuildTicks: (axis) => void (axis.ticks = lanes.map((_, value) => ({ value }))),
          ticks: { autoSkip: false, callback: (lane) => lanes[Number(lane)] },
        },
      },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { label: (item) => `${item.dataset.label} at ${clockTime(item.parsed.x ?? 0)}` } },
      },
    },
  });
}

/**
 * Left bare, the stretch whose messages did not reach the page would look like a time when nothing failed.
 * @param {import("chart.js").Chart} chart
 */
function shadeLeftOut({ ctx: pen, chartArea: area, scales }) {
  if (!leftOutSpan) return;
  const [left, right] = [leftOutSpan.from, leftOutSpan.to].map((time) => scales.x.getPixelForValue(time));
  pen.save();
  pen.fillStyle = themeColour("line");
  pen.fillRect(left, area.top, right - left, area.height);
  const label = `${figure(leftOutSpan.count)} not shown`;
  Object.assign(pen, {
    fillStyle: themeColour("text"),
    font: `11px ${Chart.defaults.font.family}`,
    textAlign: "center",
    textBaseline: "middle",
  });
  if (pen.measureText(label).width < right - left) pen.fillText(label, (left + right) / 2, area.top + area.height / 2);
  pen.restore();
}
