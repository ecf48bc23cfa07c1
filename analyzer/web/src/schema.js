// The views and their columns, beside the console.

let hasSchema = false;

/** Asks once, and again at each refresh for as long as that fails. */
async function showSchema() {
  if (hasSchema) return;
  try {
    /** @type {{table_name: string, column_name: string, data_type: string}[]} */
    const columns = await fetchRows(
      "SELECT table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = 'public' ORDER BY table_name, ordinal_position",
    );
    const views = [...new Set(columns.map((it) => it.table_name))].map((name) => {
      const items = columns
        .filter((it) => it.table_name === name)
        .map((it) => element("li", {}, it.column_name, " ", muted(shortType(it.data_type))));
      return element("details", {}, element("summary", {}, name), element("ul", {}, items));
    });
    show("schema", views);
    hasSchema = true;
  } catch (error) {
    show("schema", notice("bad", `Cannot load the schema: ${reasonOf(error)}`));
  }
}

/** @param {string} arrowType */
function shortType(arrowType) {
  return arrowType
    .replace(/\(.*/s, "")
    .replace(/^(Large)?Utf8(View)?$/, "text")
    .toLowerCase();
}
