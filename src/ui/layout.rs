//! What every page has around it, and the links between the pages.

use maud::{Markup, html};
use serde::Deserialize;

use super::Site;
use crate::report::html::document;

/// The query of a page's URL. Each page reads the fields that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub cluster: String,
    pub namespace: String,
    /// The quota whose part of the tree is shown.
    pub under: String,
    pub measure: String,
    pub month: String,
    pub by: String,
}

pub const OVERVIEW: &str = "./";
pub const TEAM: &str = "team";
pub const COST: &str = "cost";

/// The URL of `page`, without the parts of `query` that are empty.
pub fn link(page: &str, query: &[(&str, &str)]) -> String {
    let mut serializer = form_urlencoded::Serializer::new(String::new());
    let query = serializer
        .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    format!("{page}{}{query}", if query.is_empty() { "" } else { "?" })
}

pub fn team_link(cluster: &str, namespace: &str) -> Markup {
    html! { a href=(link(TEAM, &[("cluster", cluster), ("namespace", namespace)])) { (namespace) } }
}

/// Links of which one is chosen. Each comes as its text, its URL, and whether it is the one.
pub fn choices(name: &str, all: impl Iterator<Item = (String, String, bool)>) -> Markup {
    html! { nav.choices aria-label=(name) { @for (text, url, is_chosen) in all { a href=(url) aria-current=[is_chosen.then_some("true")] { (text) } } } }
}

/// `current` is the page's own link.
pub fn page(site: &Site, current: &str, title: &str, content: Markup) -> String {
    let head = html! {
        link rel="stylesheet" href="style.css";
        link rel="icon" href="data:,";
        script src="follow.js" defer {}
    };
    let has_team = site.namespace.is_some() || current == TEAM;
    let pages = [(OVERVIEW, "Overview"), (TEAM, "Team"), (COST, "Cost")];
    let body = html! {
        header { nav aria-label="Pages" {
            strong { "admitd" }
            @for (url, name) in pages.into_iter().filter(|(url, _)| has_team || *url != TEAM) {
                a href=(if url == current && url == TEAM { "" } else { url }) aria-current=[(url == current).then_some("page")] { (name) }
            }
        } }
        p.alarm #stopped role="alert" hidden { "This page has lost contact with " code { "admitd ui" } ", and no longer changes. If that was restarted, open its new URL." }
        main { (alarms(site)) h1 { (title) } (content) }
    };
    document(title, head, body)
}

fn alarms(site: &Site) -> Markup {
    html! {
        @for cluster in &site.clusters {
            @let statuses = cluster.read();
            @if let Some(time) = statuses.lost_since {
                p.alarm role="alert" { "Lost contact with the cluster " (cluster.name()) " at " (format!("{time:.0}")) ". These are its last figures." }
            } @else {
                @for (resource, cause) in &statuses.failures { p.alarm role="alert" { "Cannot read the " (resource) " of the cluster " (cluster.name()) ": " (cause) } }
            }
        }
    }
}
