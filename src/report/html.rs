//! The parts that the pages of `admitd ui` and the file of `admitd usage -o html` share.

use maud::{DOCTYPE, Markup, html};

pub const STYLE: &str = include_str!("html/style.css");

/// A part of a bar. Each has a pattern as well as a colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Regular,
    Preemptible,
    Idle,
    Guaranteed,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regular => "regular",
            Self::Preemptible => "preemptible",
            Self::Idle => "idle",
            Self::Guaranteed => "guaranteed",
        }
    }

    pub fn fill(self) -> String {
        format!("url(#{})", self.name())
    }
}

/// A whole page. `head` gives it its style.
pub fn document(title: &str, head: Markup, body: Markup) -> String {
    let tile = |part: Part, marks: Markup| {
        html! { pattern id=(part.name()) class=(part.name()) width="6" height="6" patternUnits="userSpaceOnUse" { rect width="6" height="6" {} (marks) } }
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · admitd" }
                (head)
            }
            body {
                svg.patterns aria-hidden="true" {
                    (tile(Part::Regular, html! {}))
                    (tile(Part::Preemptible, html! { path d="M-1 1l2-2M0 6l6-6M5 7l2-2" {} }))
                    (tile(Part::Idle, html! { circle cx="3" cy="3" r="1.1" {} }))
                    (tile(Part::Guaranteed, html! { path d="M3 0v6" {} }))
                }
                (body)
            }
        }
    };
    page.into_string()
}

/// `parts` side by side, each by its share of `whole`. What they leave is free.
pub fn bar(parts: &[(Part, f64)], whole: f64, description: &str) -> Markup {
    let whole = parts
        .iter()
        .map(|(_, size)| size)
        .sum::<f64>()
        .max(whole)
        .max(f64::MIN_POSITIVE);
    let placed = parts
        .iter()
        .filter(|(_, size)| *size > 0.0)
        .scan(0.0, |end, (part, size)| {
            let start = std::mem::replace(end, *end + size);
            Some((part, 100.0 * start / whole, 100.0 * size / whole))
        });
    html! {
        svg.bar role="img" aria-label=(description) {
            title { (description) }
            @for (part, x, width) in placed {
                rect x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) height="100%" fill=(part.fill()) {}
            }
        }
    }
}

/// The name of each part. `None` is what is free.
pub fn legend(parts: &[(Option<Part>, &str)]) -> Markup {
    html! {
        ul.legend {
            @for (part, name) in parts {
                li { svg.bar aria-hidden="true" { @if let Some(part) = part { rect width="100%" height="100%" fill=(part.fill()) {} } } (name) }
            }
        }
    }
}

/// One large figure, with what it is above it and more below.
pub fn card(title: &str, figure: &str, more: Markup) -> Markup {
    html! { div.card { h3 { (title) } p.figure { (figure) } (more) } }
}

/// A table that scrolls sideways where it must, also by keyboard. A title that starts with `#` is that of a column of numbers.
pub fn table(name: &str, titles: &[&str], rows: Markup) -> Markup {
    html! {
        div.scrolls role="region" aria-label=(name) tabindex="0" {
            table {
                thead { tr { @for title in titles { th.number[title.starts_with('#')] scope="col" { (title.trim_start_matches('#')) } } } }
                tbody { (rows) }
            }
        }
    }
}
