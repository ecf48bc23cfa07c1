// An episode's backoff ladder: the waits between its tries.

/** @typedef {{remark: string, rungs: {time: string, seconds: number}[]}} Ladder */

/** @type {Ladder} */
const NO_LADDER = { remark: "not known: only kubelet and controller logs state it", rungs: [] };
const FEWEST_MEASURED_RUNGS = 3;

/** @param {Observation[]} messages */
function drawLadder(messages) {
  const { remark, rungs } = announcedLadder(messages) ?? measuredLadder(messages) ?? NO_LADDER;
  show("ladder-heading", element("h3", {}, "Backoff ", muted(remark)));
  if (rungs.length === 0) return hideChart("ladder-chart");
  const waits = rungs.map((it) => it.seconds);
  drawChart("ladder-chart", `Backoff: ${waits.map(spoken).join(", ")}`, {
    type: "bar",
    data: {
      labels: waits.map(spoken),
      datasets: [{ data: waits, backgroundColor: themeColour("series-1"), maxBarThickness: 36 }],
    },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 4 } },
        // The wait doubles, so on this scale an ordinary ladder has even steps.
        y: { type: "logarithmic", display: false, min: Math.min(...waits) / 2, max: Math.max(...waits) },
      },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { label: (item) => `after the failure at ${clockTime(rungs[item.dataIndex].time)}` } },
      },
    },
  });
}

/**
 * @param {Observation[]} messages
 * @returns {?Ladder}
 */
function announcedLadder(messages) {
  const rungs = messages.flatMap(({ time, backoff_seconds: seconds }) => (seconds ? [{ time, seconds }] : []));
  return rungs.length > 0 ? { remark: "the wait that Kubernetes announced after each try", rungs } : null;
}

/**
 * The gaps between one source's reports, up to the first that is left out or stands for several tries.
 * @param {Observation[]} messages
 * @returns {?Ladder}
 */
function measuredLadder(messages) {
  const unbroken = messages.filter((it, index) => it.ordinal === index + 1 && it.outcome === "failure");
  const ladders = [...new Set(unbroken.map((it) => it.source))].map((source) => {
    const reports = unbroken.filter((it) => it.source === source && it.occurrences > 0);
    const merged = reports.findIndex((it) => it.occurrences > 1);
    const rungs = reports
      .slice(1, merged < 0 ? undefined : merged)
      .map((next, index) => ({
        time: reports[index].time,
        seconds: (Date.parse(next.time) - Date.parse(reports[index].time)) / 1000,
      }))
      .filter((it) => it.seconds > 0);
    return { remark: `no log states it; these are the gaps between ${source} reports`, rungs };
  });
  const [longest] = ladders.sort((a, b) => b.rungs.length - a.rungs.length);
  return longest?.rungs.length >= FEWEST_MEASURED_RUNGS ? longest : null;
}
