// The filters and the selection, which live in the URL so that a link shows what its sender saw.

/** @typedef {{since: string, cluster: string, finding: string, episode: string}} Address */

const DEFAULT_RANGE = "24h";

/** @returns {Address} */
function currentAddress() {
  const query = new URLSearchParams(location.search);
  const value = (/** @type {string} */ name) => query.get(name) ?? "";
  return {
    since: value("since") || DEFAULT_RANGE,
    cluster: value("cluster"),
    finding: value("finding"),
    episode: value("episode"),
  };
}

/** @param {Partial<Address>} change */
function addressWith(change) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(change)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `?${query}`;
}
