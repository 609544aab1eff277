//! Label selectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::{is_label_key, is_label_value};
use super::object::Labels;
use super::text::Quoted;

/// A label selector. All its parts must hold, so an empty one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    /// Further conditions on labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// One condition on a label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    /// The values of In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    /// The condition `key operator values`.
    pub fn new(key: &str, operator: &str, values: impl IntoIterator<Item = String>) -> Self {
        Self {
            key: key.into(),
            operator: operator.into(),
            values: values.into_iter().collect(),
        }
    }

    fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }

    fn fault(&self) -> Option<String> {
        let operator = self.operator.as_str();
        label_fault(&self.key, &self.values).or_else(|| match (operator, self.values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => None,
            ("In" | "NotIn", true) => Some(format!("operator {operator} needs values")),
            ("Exists" | "DoesNotExist", false) => Some(format!("operator {operator} takes no values")),
            _ => Some(format!(
                "operator {} is not In, NotIn, Exists or DoesNotExist",
                Quoted(operator)
            )),
        })
    }
}

fn label_fault<'a>(key: &str, values: impl IntoIterator<Item = &'a String>) -> Option<String> {
    if !is_label_key(key) {
        return Some(format!("{} is no label key", Quoted(key)));
    }
    let bad = values.into_iter().find(|value| !is_label_value(value))?;
    Some(format!("{} is no label value", Quoted(bad)))
}

impl Selector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.holds(labels))
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// What the API server would refuse in it: the field below the selector, and why.
    pub fn faults(&self) -> Vec<(String, String)> {
        let labels = self
            .match_labels
            .iter()
            .filter_map(|(key, value)| label_fault(key, [value]));
        let expressions = (self.match_expressions.iter().enumerate())
            .filter_map(|(i, requirement)| Some((format!("matchExpressions[{i}]"), requirement.fault()?)));
        labels
            .map(|fault| ("matchLabels".to_owned(), fault))
            .chain(expressions)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_label_is_not_in_any_set() {
        let labels = Labels::from([("org".into(), "ml".into())]);
        let holds = |key, operator, value: Option<&str>| {
            Requirement::new(key, operator, value.map(String::from)).holds(&labels)
        };
        assert!(holds("org", "In", Some("ml")) && !holds("org", "NotIn", Some("ml")));
        assert!(holds("tier", "NotIn", Some("ml")) && !holds("tier", "In", Some("ml")));
        assert!(holds("org", "Exists", None) && holds("tier", "DoesNotExist", None));
        assert!(!holds("org", "Equals", Some("ml")));
    }
}
