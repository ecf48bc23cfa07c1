// The SQL console: ready-made questions, their parameters, and the result.

/** Comments and quoted text are matched first, so that a `$` in them is no parameter. */
const SQL_TOKEN = /--[^\n]*|\/\*[^]*?\*\/|'[^']*'|"[^"]*"|\$([a-z_]+)/g;
/** The server allows far more rows than a browser can lay out. */
const MOST_RESULT_ROWS = 1000;

/** @type {AbortController | undefined} */
let runningQuery;

function startConsole() {
  const editor = byId("sql", HTMLTextAreaElement);
  const question = byId("question", HTMLSelectElement);
  editor.addEventListener("input", () => {
    question.value = "";
    showParameters();
  });
  question.addEventListener("change", () => {
    if (!question.value) return;
    editor.value = question.selectedOptions[0].dataset.text ?? "";
    // Focus stays here, since the arrow keys change a select's value one step at a time.
    if (showParameters().length === 0) runQuery();
    else showOutcome("plain", "Fill in the parameters, then run.");
  });
  byId("run").addEventListener("click", runQuery);
  byId("console").addEventListener("keydown", (event) => {
    const isInParameter = event.target instanceof HTMLInputElement && event.target.type === "text";
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || isInParameter)) return;
    event.preventDefault();
    runQuery();
  });
}

/** @param {PageData["questions"]} questions */
function showQuestions(questions) {
  const options = questions.map(({ name, title, sql }) => element("option", { value: name, "data-text": sql }, title));
  show("question", element("option", { value: "" }, "Ready-made questions…"), options);
}

/** @param {string} sql */
function runInConsole(sql) {
  const editor = byId("sql", HTMLTextAreaElement);
  editor.value = sql;
  byId("question", HTMLSelectElement).value = "";
  showParameters();
  editor.focus({ preventScroll: true });
  const reveal = () => byId("console").scrollIntoView();
  reveal();
  // The page grows by the result, and only then can the console reach the top.
  runQuery().then(reveal);
}

/** Offers an input for each parameter in the editor, and returns their names. */
function showParameters() {
  const tokens = [...byId("sql", HTMLTextAreaElement).value.matchAll(SQL_TOKEN)];
  const names = [...new Set(tokens.flatMap((token) => token[1] ?? []))];
  const input = (/** @type {string} */ name) =>
    element("input", { id: `parameter-${name}`, type: "text", spellcheck: "false", autocapitalize: "off" });
  show(
    "parameters",
    names.map((name) => element("label", { id: `label-${name}` }, `$${name} `, input(name))),
  );
  return names;
}

function queryWithParameters() {
  showParameters();
  const sql = byId("sql", HTMLTextAreaElement).value;
  if (!sql.trim()) throw new Error("Write a query, or choose a question.");
  return sql.replace(SQL_TOKEN, (token, /** @type {string | undefined} */ name) => {
    if (!name) return token;
    const value = byId(`parameter-${name}`, HTMLInputElement).value.trim();
    if (!value) throw new Error(`Give a value for $${name}.`);
    return sqlText(value);
  });
}

async function runQuery() {
  showOutcome("plain", "Running…");
  const { signal } = (runningQuery = new AbortController());
  const since = byId("within-range", HTMLInputElement).checked ? currentAddress().since : undefined;
  try {
    const rows = await fetchRows(queryWithParameters(), { since, signal });
    if (signal.aborted) return;
    const status = dotted(
      counted(rows.length, "row"),
      rows.length > MOST_RESULT_ROWS && `the first ${figure(MOST_RESULT_ROWS)} are shown`,
      since ? `the last ${since}` : "all history",
      `run at ${clockTime(Date.now())} UTC`,
    );
    showOutcome("plain", status, rows.slice(0, MOST_RESULT_ROWS));
  } catch (error) {
    if (!signal.aborted) showOutcome("bad", reasonOf(error));
  }
}

/**
 * Replaces the last outcome, and drops any query that would later replace this one.
 * @param {Tone} tone
 * @param {string} status
 * @param {Record<string, unknown>[]} rows
 */
function showOutcome(tone, status, rows = []) {
  runningQuery?.abort();
  byId("query-status").className = tone === "bad" ? "notice bad" : "muted";
  show("query-status", status);
  const columns = Object.keys(rows[0] ?? {});
  const content = (/** @type {unknown} */ value) =>
    value === null ? muted("null") : element("div", {}, typeof value === "string" ? value : JSON.stringify(value));
  const body = rows.map((row) => element("tr", {}, cells(...columns.map((name) => content(row[name])))));
  byId("result").replaceChildren(rows.length > 0 ? table("Result", columns, body) : "");
}
