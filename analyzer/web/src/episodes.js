// The list of the worst episodes.

/** @type {Record<string, [Tone, string]>} */
const EPISODE_STATES = { failing: ["bad", "failing"], pending: ["warn", "hanging"], unknown: ["warn", "gone quiet"] };

/** @param {string} state */
function stateBadge(state) {
  return badge(...(EPISODE_STATES[state] ?? ["plain", state]));
}

/** @param {Episode} episode */
function episodeName({ namespace, pod, claim, volume, node, id }) {
  const name = pod ?? claim;
  return name ? [namespace, name].filter(Boolean).join("/") : (volume ?? node ?? id);
}

/** @param {Episode} episode */
function episodeLength(episode) {
  return spoken(episode.elapsed_seconds);
}

/**
 * @param {Episode[]} episodes
 * @param {string} selected
 */
function showEpisodes(episodes, selected) {
  const rows = episodes.map((episode) =>
    element(
      "tr",
      { id: `episode-row-${episode.id}`, "aria-current": episode.id === selected && "true" },
      cells(
        stateBadge(episode.state),
        [
          pageLink({ episode: episode.id }, {}, episodeName(episode)),
          element("small", {}, dotted(episode.cluster, episode.operation, episode.cause ?? "no error")),
        ],
        figure(episode.failures),
        episodeLength(episode),
      ),
    ),
  );
  show(
    "episodes",
    heading("Worst episodes", rows.length > 0 && `The worst ${rows.length}: open ones first, then by tries`),
    rows.length > 0
      ? table("Worst episodes", ["State", "Pod or volume", "Tries", "For"], rows)
      : notice("plain", "No failed or stuck episode was seen in this range."),
  );
}
