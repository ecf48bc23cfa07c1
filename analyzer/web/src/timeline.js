// One episode: what it is about, its charts and its raw messages.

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
    element(
      "div",
      { class: "heading" },
      element("h2", {}, episodeName(episode)),
      stateBadge(episode.state),
      element("p", {}, started),
    ),
    facts({
      Cause: episode.cause,
      Evidence: episode.evidence && element("code", { class: "quote" }, episode.evidence),
      Note: episode.note,
      Volume: dotted(episode.volume, episode.claim && `claim ${episode.claim}`, episode.driver),
      Where: dotted(episode.cluster, episode.node, episode.zone, episode.instance_type),
      "Held by": episode.held_by,
      "Blocked by":
        episode.blocked_by &&
        pageLink({ episode: episode.blocked_by }, {}, dotted("the episode before it", episode.root_cause)),
      "Next step": episode.next_step,
    }),
  );
  drawMessageTimes({ episode, messages });
  drawLadder(messages);
  showMessages(messages);
}

/** @param {Observation[]} messages */
function showMessages(messages) {
  if (messages.length === 0)
    return show("episode-messages", notice("plain", "No messages: none was reported, or they have expired."));
  const items = messages.flatMap((it, index) => {
    const skipped = leftOutBefore(messages, index);
    const remark = dotted(
      clockTime(it.time),
      it.source,
      it.reason ?? it.outcome,
      it.occurrences > 1 && `×${it.occurrences}`,
      it.backoff_seconds !== null && `next try in ${spoken(it.backoff_seconds)}`,
    );
    return [
      skipped > 0 && element("li", { class: "skipped" }, `${counted(skipped, "message")} left out`),
      element(
        "li",
        { class: it.outcome === "failure" ? "bad" : "plain" },
        element("small", {}, remark),
        element("code", {}, it.message),
      ),
    ];
  });
  const { total } = messages[0];
  show(
    "episode-messages",
    element(
      "h3",
      {},
      "Raw messages ",
      muted(
        total > messages.length ? `the first and last of ${figure(total)}; the charts show only these` : figure(total),
      ),
    ),
    scroller("Raw messages", element("ol", { class: "messages" }, items)),
  );
}

/**
 * @param {Observation[]} messages
 * @param {number} index
 */
function leftOutBefore(messages, index) {
  return messages[index].ordinal - (messages[index - 1]?.ordinal ?? 0) - 1;
}
