//! Translating a pattern from Go's dialect into that of the `regex` crate.
//!
//! | In Go | |
//! | --- | --- |
//! | `\d`, `\w`, `\s`, `\b` | are ASCII |
//! | `{{.*}}` | A brace that starts no repetition is itself. |
//! | `[a[&&~~]` | Classes neither nest nor combine. |
//! | `\Qa.b\E`, `\p{^Greek}` | The crate lacks these. |
//! | `(?P<a>x)(?P<a>y)` | A name may come twice. No function reads groups, so the names are dropped. |

use std::sync::LazyLock;

use regex::Regex;

/// The parts of a pattern that are longer than one character, wherever they stand.
const ESCAPES: &str = r"\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.";

static TOKEN_IN_CLASS: LazyLock<Regex> = LazyLock::new(|| token(r"\[:\^?[a-z]+:\]|--"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| token(r"\[\^?\]?|\{[0-9]+(?:,[0-9]*)?\}|\(\?P?<\w+>"));

fn token(own: &str) -> Regex {
    Regex::new(&format!("^(?s:{ESCAPES}|{own}|.)")).expect("the pattern is valid")
}

pub(super) fn from_go(pattern: &str) -> String {
    let mut translated = String::new();
    let mut is_in_class = false;
    let mut rest = pattern;
    while let Some(found) = if is_in_class { &TOKEN_IN_CLASS } else { &TOKEN }.find(rest) {
        let token = found.as_str();
        rest = &rest[found.end()..];
        match token {
            r"\d" => translated += "[0-9]",
            r"\D" => translated += "[^0-9]",
            r"\w" => translated += "[0-9A-Za-z_]",
            r"\W" => translated += "[^0-9A-Za-z_]",
            r"\s" => translated += r"[\t\n\f\r ]",
            r"\S" => translated += r"[^\t\n\f\r ]",
            r"\b" | r"\B" => translated += &format!("(?-u:{token})"),
            r"\<" | r"\>" => translated += &token[1..],
            // Alone, Go takes these for references to groups, which it lacks.
            r"\1" | r"\2" | r"\3" | r"\4" | r"\5" | r"\6" | r"\7"
                if !rest.starts_with(|next: char| next.is_digit(8)) =>
            {
                translated += r"\8";
            }
            "{" | "}" => translated += &regex::escape(token),
            "[" | "&" | "~" if is_in_class => translated += &regex::escape(token),
            "--" => translated += r"-\-",
            _ if token.starts_with(r"\Q") => translated += &regex::escape(token[2..].trim_end_matches(r"\E")),
            _ if token.starts_with(r"\p{^") => translated += &token.replacen("p{^", "P{", 1),
            _ if token.starts_with(r"\P{^") => translated += &token.replacen("P{^", "p{", 1),
            _ if token.starts_with("(?") => translated += "(",
            _ => {
                is_in_class = (is_in_class || token.starts_with('[')) && token != "]";
                translated += token;
            }
        }
    }
    translated
}
