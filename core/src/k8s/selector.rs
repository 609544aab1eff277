//! Label selectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::Labels;
use super::names::{is_label_key, is_label_value};
use super::text::Quoted;

/// A label selector. All its parts must hold, so an empty one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[derive(Hash)]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    /// Further conditions on labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// One condition on a label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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

    pub fn holds(&self, labels: &Labels) -> bool {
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
        if let Some(fault) = label_fault(&self.key, &self.values) {
            return Some(fault);
        }
        let operator = self.operator.as_str();
        let needs_values = match operator {
            "In" | "NotIn" => true,
            "Exists" | "DoesNotExist" => false,
            _ => {
                let operator = Quoted(operator);
                return Some(format!("operator {operator} is not In, NotIn, Exists or DoesNotExist"));
            }
        };
        if needs_values && self.values.is_empty() {
            return Some(format!("operator {operator} needs values"));
        }
        if !needs_values && !self.values.is_empty() {
            return Some(format!("operator {operator} takes no values"));
        }
        None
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
        let has_label = |(key, value)| labels.get(key) == Some(value);
        let holds = |requirement: &Requirement| requirement.holds(labels);
        self.match_labels.iter().all(has_label) && self.match_expressions.iter().all(holds)
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// The selector without its malformed parts. It selects all that the whole may have been meant to.
    pub fn sound_parts(mut self) -> Self {
        self.match_labels
            .retain(|key, value| label_fault(key, [&*value]).is_none());
        self.match_expressions
            .retain(|requirement| requirement.fault().is_none());
        self
    }

    /// What the API server would refuse in it: the field below the selector, and why.
    pub fn faults(&self) -> Vec<(String, String)> {
        let mut faults = Vec::new();
        for (key, value) in &self.match_labels {
            if let Some(fault) = label_fault(key, [value]) {
                faults.push(("matchLabels".to_owned(), fault));
            }
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            if let Some(fault) = requirement.fault() {
                faults.push((format!("matchExpressions[{index}]"), fault));
            }
        }
        faults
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
        assert!(holds("org", "In", Some("ml")));
        assert!(!holds("org", "NotIn", Some("ml")));
        assert!(holds("tier", "NotIn", Some("ml")));
        assert!(!holds("tier", "In", Some("ml")));
        assert!(holds("org", "Exists", None));
        assert!(holds("tier", "DoesNotExist", None));
        assert!(!holds("org", "Equals", Some("ml")));
    }
}
