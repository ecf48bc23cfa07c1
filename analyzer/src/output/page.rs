//! The web page: one file that loads nothing from elsewhere, live or with its data built in.

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde_json::{Map, Value, json};

use super::Report;
use mountwatch_query::{Session, quoted, substitute};

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

/// Everything that the page shows, for one cluster or all.
pub(crate) async fn page_data(session: &Session, report: Report, cluster: Option<&str>) -> Result<Value> {
    let library = &session.knowledge().library;
    let mut panels = Map::new();
    for (name, panel) in &library.panels {
        let sql =
            substitute(&panel.sql, |name| (name == "cluster").then(|| cluster.map_or("cluster".to_owned(), quoted)));
        panels.insert(
            name.clone(),
            Value::Array(session.rows(&sql).await.with_context(|| format!("the panel {name} failed"))?),
        );
    }
    let questions = library
        .questions
        .iter()
        .map(|(name, it)| json!({"name": name, "title": it.title(), "parameters": it.parameters(), "sql": it.sql}));
    Ok(json!({"report": report, "panels": panels, "questions": questions.collect::<Vec<_>>()}))
}

/// The page and its content security policy. With no data, it asks the server for it.
pub(crate) fn page(data: Option<&Value>) -> (String, String) {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let connect = if data.is_some() { "'none'" } else { "'self'" };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    );
    let joined = |folder: &str, extension: &str| {
        let mut files: Vec<_> = WEB
            .get_dir(folder)
            .into_iter()
            .flat_map(Dir::files)
            .filter(|it| it.path().extension().is_some_and(|it| it == extension))
            .collect();
        files.sort_by_key(|file| file.path());
        files.iter().filter_map(|file| file.contents_utf8()).collect::<Vec<_>>().join("\n")
    };
    // Without a less-than sign, no text in the data can end its script element.
    let data = data.unwrap_or(&Value::Null).to_string().replace('<', "\\u003c");
    let head = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<style nonce=\"{nonce}\">{}\n{}</style>",
        joined("vendor", "css"),
        joined("src", "css"),
    );
    let scripts = format!(
        "<script type=\"application/json\" id=\"data\">{data}</script>\n<script nonce=\"{nonce}\">{}</script>\n<script nonce=\"{nonce}\">\"use strict\";\n{}</script>",
        joined("vendor", "js"),
        joined("src", "js"),
    );
    let template = WEB.get_file("index.html").and_then(|file| file.contents_utf8()).unwrap_or("");
    (template.replacen("<!-- head -->", &head, 1).replacen("<!-- scripts -->", &scripts, 1), policy)
}
