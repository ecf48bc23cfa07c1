// Small pieces that several sections share.

/**
 * @param {string} title
 * @param {Child} [remark]
 */
function heading(title, remark) {
  return element("div", { class: "heading" }, element("h2", {}, title), remark && element("p", {}, remark));
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
function badge(tone, text) {
  return element("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
function notice(tone, ...children) {
  return element("p", { class: `notice ${tone}` }, children);
}

/** @param {Child[]} children */
function muted(...children) {
  return element("span", { class: "muted" }, children);
}

/**
 * A box that scrolls, also from the keyboard.
 * @param {string} label
 * @param {Child} content
 */
function scroller(label, content) {
  return element("div", { class: "scroller", tabindex: "0", role: "group", "aria-label": label }, content);
}

/**
 * @param {string} label
 * @param {string[]} columns
 * @param {HTMLElement[]} rows
 */
function table(label, columns, rows) {
  const head = element(
    "tr",
    {},
    columns.map((name) => element("th", { scope: "col" }, name)),
  );
  return scroller(label, element("table", {}, element("thead", {}, head), element("tbody", {}, rows)));
}

/** @param {(Child | Child[])[]} contents */
function cells(...contents) {
  return contents.map((content) => element("td", {}, content));
}

/**
 * Labelled values, without the empty ones.
 * @param {Record<string, Child>} values
 */
function facts(values) {
  const present = Object.entries(values).filter(([, value]) => value);
  const pairs = present.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]);
  return element("dl", { class: "facts" }, pairs);
}

/**
 * A link to this page with part of its address changed.
 * @param {Partial<Address>} change
 * @param {Record<string, string | boolean | null>} attributes
 * @param {Child[]} children
 */
function pageLink(change, attributes, ...children) {
  return element("a", { ...attributes, href: addressWith(change), "data-navigates": true }, children);
}
