//! admitd reads YAML as kubectl does, however people and Helm write it.

use admitd_core::k8s::json::drop_nulls;
use admitd_testkit::{program, run};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::admitd;

const DOCUMENTS: usize = 400;

/// Each may follow `key:` or `-`. A `¶` is a line break with a deeper indent than that key's.
const VALUES: &[&str] = &[
    " plain words",
    " a:b # a comment",
    "\ttabbed",
    " trailing   ",
    " http://example.com/a#b",
    " no",
    " 0644",
    " 1_0.50",
    " 12e2",
    " ~",
    "",
    " 2027-03-31",
    " é ☃",
    " 'it''s'",
    r#" "\t\u00e9\x41\ \"""#,
    " folded¶plain",
    " \"folded¶quoted\\¶joined\"",
    "¶on the next line",
    " |¶one¶  two¶# three",
    " |-¶stripped\n",
    " |+¶kept\n",
    " >¶one¶two\n¶three",
    " >- # why¶one¶  two",
    " []",
    " {}",
    " [a, 'b', {c: d},]",
    " {a: 1, b, \"c\":2}",
    " [¶a,¶b¶]",
    // As `toJson` and `toPrettyJson` leave it: not indented at all.
    " {\n\"a\": [1,\n2]\n}",
    " \"unindented\ncontinuation\"",
    " !!str 12",
    " *shared",
    " {<<: *shared, q: 2}",
    " {<<: [*shared, {p: 5, r: 6}]}",
    " {twice: 1, twice: 2}",
];
const KEYS: &[&str] = &["k", "app.kubernetes.io/name", "two words ", "1"];
const BETWEEN_LINES: &[&str] = &["", "", "", "\n", "# Source: chart/templates/a.yaml\n"];

#[derive(Clone, Debug)]
enum Node {
    Value(&'static str),
    Map(Vec<Entry>),
    List { is_indented: bool, items: Vec<Entry> },
}

#[derive(Clone, Debug)]
struct Entry {
    before: &'static str,
    key: &'static str,
    node: Node,
}

fn nodes() -> impl Strategy<Value = Node> {
    select(VALUES).prop_map(Node::Value).prop_recursive(3, 16, 4, |inner| {
        let entry =
            (select(BETWEEN_LINES), select(KEYS), inner).prop_map(|(before, key, node)| Entry { before, key, node });
        let entries = prop::collection::vec(entry, 1..4);
        prop_oneof![
            entries.clone().prop_map(Node::Map),
            (any::<bool>(), entries).prop_map(|(is_indented, items)| Node::List { is_indented, items }),
        ]
    })
}

/// `node`, after a key or a dash at `indent`.
fn written(node: &Node, indent: usize, step: usize, after_key: bool) -> String {
    let (entries, inner, is_map) = match node {
        Node::Value(text) => return text.replace('¶', &format!("\n{}", " ".repeat(indent + step))) + "\n",
        Node::Map(entries) => (entries, indent + step, true),
        Node::List {
            is_indented: false,
            items,
        } if after_key => (items, indent, false),
        Node::List { items, .. } => (items, indent + step, false),
    };
    let mut text = "\n".to_owned();
    for Entry { before, key, node } in entries {
        let lead = if is_map { format!("{key}:") } else { "-".into() };
        // Neither parser takes a tab after a dash.
        let value = written(node, inner, step, is_map);
        let value = if is_map {
            value
        } else {
            value.replacen("\ttabbed", " tabbed", 1)
        };
        text += &format!("{before}{}{lead}{value}", " ".repeat(inner));
    }
    text
}

fn by_kubectl(text: &str) -> Vec<serde_json::Value> {
    let mut kubectl = std::process::Command::new(program("kubectl"));
    kubectl.env("KUBECONFIG", "/dev/null");
    kubectl.args(["label", "--local", "-f", "-", "-o", "json", "a=b"]);
    let printed = run(&mut kubectl, text).ok();
    let objects = serde_json::Deserializer::from_str(&printed).into_iter();
    objects.map(Result::unwrap).collect()
}

#[test]
fn seeded_documents_are_read_as_by_kubectl() {
    let mut runner = TestRunner::deterministic();
    let styles = (nodes(), select(&[1, 2, 4][..]), select(&["\n", "\r\n"][..]));
    let mut documents = Vec::new();
    for index in 0..DOCUMENTS {
        let (node, step, line_end) = styles.new_tree(&mut runner).unwrap().current();
        let head = format!("apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: w{index}, namespace: a}}");
        let body = written(&node, 0, step, true);
        documents.push(format!("---\n{head}\nbase: &shared {{p: 1, q: 1}}\nspec:{body}").replace('\n', line_end));
    }
    let text = documents.concat();
    let mut expected = by_kubectl(&text);
    // The API server drops them, and so does admitd.
    expected.iter_mut().for_each(drop_nulls);
    // What admitd prints has been through its reader and its writer.
    let ours = by_kubectl(&admitd(&["check", "-o", "yaml", "-"], &text).ok());
    assert_eq!([ours.len(), expected.len()], [DOCUMENTS; 2]);
    for ((ours, expected), document) in ours.iter().zip(&expected).zip(&documents) {
        assert_eq!(ours, expected, "{document}");
    }
}
