// One episode: what it is about, when each source spoke, its backoff ladder and its raw messages.

/** @typedef {{episode: Episode, messages: Observation[]}} Story */

/** So that a slow answer cannot replace the episode that was selected after it. */
let timelineTurn = 0;
let episodeOnShow = "";

/**
 * @param {View} view
 * @param {string} id
 */
async function showTimeline({ data: { panels }, isLive }, id) {
  const turn = ++timelineTurn;
  const listed = panels.episodes.find((it) => it.id === id);
  if (listed) return showStory({ episode: listed, messages: panels.observations.filter((it) => it.episode === id) });
  if (!id) return showNoStory("plain", "No episode to show.");
  if (!isLive) return showNoStory("warn", `Episode ${id} is not in this report.`);
  if (id !== episodeOnShow) showNoStory("plain", "Loading…");
  try {
    const story = await fetchStory(id);
    if (turn !== timelineTurn) return;
    if (story) showStory(story);
    else showNoStory("warn", `Episode ${id} is not in the store: it has expired, or the link is wrong.`);
  } catch (error) {
    if (turn === timelineTurn) showNoStory("bad", `Cannot load episode ${id}: ${reasonOf(error)}`);
  }
}

/**
 * A link must keep working after its episode has left the list of the worst.
 * @param {string} id
 * @returns {Promise<Story | undefined>}
 */
async function fetchStory(id) {
  /** @type {Episode[]} */
  const [episode] = await fetchRows(`SELECT * FROM episodes WHERE id = ${sqlText(id)}`);
  if (!episode) return undefined;
  /** @type {Observation[]} */
  const messages = await fetchRows(`
    SELECT * FROM (
      SELECT *, row_number() OVER (ORDER BY time, source, message) AS ordinal, count(*) OVER () AS total
      FROM observations WHERE outcome <> 'progress' AND episode = ${sqlText(id)}
    ) WHERE ordinal <= 50 OR ordinal + 10 > total ORDER BY ordinal`);
  return { episode, messages };
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
function showNoStory(tone, text) {
  episodeOnShow = "";
  show("episode-facts", heading("Timeline"), notice(tone, text));
  show("ladder-heading");
  show("episode-messages");
  hideChart("timeline-chart");
  hideChart("ladder-chart");
}

/** @param {Story} story */
function showStory({ episode, messages }) {
  episodeOnShow = episode.id;
  const started = `${episode.operation} from ${dateAndTime(episode.started_at)}, for ${episodeLength(episode)}`;
  show(
    "episode-facts",
    element("div", { class: "heading" }, element("h2", {}, episodeName(episode)), stateBadge(episode.state), element("p", {}, started)),
    facts({
      Cause: episode.cause,
      Evidence: episode.evidence && element("code", { class: "quote" }, episode.evidence),
      Note: episode.note,
      Volume: dotted(episode.volume, episode.claim && `claim ${episode.claim}`, episode.driver),
      Where: dotted(episode.cluster, episode.node, episode.zone, episode.instance_type),
      "Held by": episode.held_by,
    }),
  );
  drawMessageTimes({ episode, messages });
  drawLadder(messages);
  showMessages(messages);
}

/** @param {Story} story */
function drawMessageTimes({ episode, messages }) {
  if (messages.length === 0) return hideChart("timeline-chart");
  const lanes = [...new Set(messages.map((it) => it.source))].sort();
  const times = [episode.started_at, episode.ended_at ?? episode.last_seen_at, ...messages.map((it) => it.time)].map(Date.parse);
  const [from, to] = [Math.min(...times), Math.max(...times)];
  const margin = Math.max((to - from) / 50, 1000);
  const datasets = [...new Set(messages.map((it) => it.outcome))].map((outcome) => ({
    label: outcome,
    data: messages.filter((it) => it.outcome === outcome).map((it) => ({ x: Date.parse(it.time), y: lanes.indexOf(it.source) })),
    backgroundColor: themeColour({ failure: "bad", success: "good" }[outcome] ?? "muted"),
    pointStyle: outcome === "failure" ? "circle" : "rectRot",
    pointRadius: outcome === "failure" ? 3.5 : 6,
    borderWidth: 0,
  }));
  drawChart("timeline-chart", `When the ${counted(messages.length, "message")} listed below came`, {
    type: "scatter",
    data: { datasets },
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

/** @param {Observation[]} messages */
function drawLadder(messages) {
  const rungs = messages.filter((it) => it.backoff_seconds);
  const remark = rungs.length > 0 ? "the wait that Kubernetes announced after each try" : "not known: only kubelet and controller logs state it";
  show("ladder-heading", element("h3", {}, "Backoff ", muted(remark)));
  if (rungs.length === 0) return hideChart("ladder-chart");
  const waits = rungs.map((it) => it.backoff_seconds ?? 0);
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
        tooltip: { callbacks: { label: (item) => `after the try at ${clockTime(rungs[item.dataIndex].time)}` } },
      },
    },
  });
}

/** @param {Observation[]} messages */
function showMessages(messages) {
  if (messages.length === 0) return show("episode-messages", notice("plain", "No messages: none was reported, or they have expired."));
  const items = messages.flatMap((it, index) => {
    const skipped = it.ordinal - (messages[index - 1]?.ordinal ?? 0) - 1;
    const remark = dotted(
      clockTime(it.time),
      it.source,
      it.reason ?? it.outcome,
      it.occurrences > 1 && `×${it.occurrences}`,
      it.backoff_seconds !== null && `next try in ${spoken(it.backoff_seconds)}`,
    );
    return [
      skipped > 0 && element("li", { class: "skipped" }, `${counted(skipped, "message")} left out`),
      element("li", { class: it.outcome === "failure" ? "bad" : "plain" }, element("small", {}, remark), element("code", {}, it.message)),
    ];
  });
  const { total } = messages[0];
  show(
    "episode-messages",
    element("h3", {}, "Raw messages ", muted(total > messages.length ? `the first and last of ${figure(total)}; the charts show only these` : figure(total))),
    scroller("Raw messages", element("ol", { class: "messages" }, items)),
  );
}
