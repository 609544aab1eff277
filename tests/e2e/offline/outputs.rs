//! The formats of a report.

use std::process::{Command, Stdio};

use admitd_testkit::objects::*;
use serde_json::json;

use super::stream;
use crate::{BINARY, admitd, assert_has, json, write, yaml_documents};

#[test]
fn the_readme_shows_what_admitd_prints() {
    let readme = std::fs::read_to_string("README.md").unwrap();
    let between = |start: &str, end: &str| readme.split(start).nth(1).unwrap().split(end).next().unwrap();

    let check: Vec<&str> = between("cargo run -- ", "\n").split(' ').collect();
    let checked = admitd(&check, "");
    assert_eq!(checked.code, Some(1));
    assert_has(&checked.stdout, &[between("Forbidden: ", "…")]);
}

#[test]
fn a_patch_is_shown_as_a_diff() {
    let pod = pod("team", "p").annotated("inference.networking.k8s.io/active-ports", "9, 8");
    let field = "metadata.annotations[inference.networking.k8s.io/active-ports]";
    let diff =
        format!("patched Pod team/p\n  stdin:1: [port-discovery]\n  - {field}: \"9, 8\"\n  + {field}: \"8,9\"\n");
    assert_has(&admitd(&["check", "-"], pod.to_string()).ok(), &[&diff]);
}

#[test]
fn users_text_stays_text_in_every_format() {
    const NASTY: &str = "a\"'<b>&]]>\n::error::x\u{1b}[31m\u{0}\u{202e}[c](d)";
    let folder = tempfile::tempdir().unwrap();
    let rule = json!({"id": "r", "match": {"resources": ["configmaps"]}, "cel": "has(object.data)", "message": NASTY, "defaults": {NASTY: NASTY}});
    let config = write(&folder, "config.json", json!({"rules": [rule]}).to_string());
    let objects = stream(&[
        named("v1", "ConfigMap", NASTY, NASTY),
        config_map("team", NASTY, json!({NASTY: NASTY})),
    ]);
    let file = write(&folder, "a \"<\n\u{1b}.yaml", objects + "---\n[");
    let print = |format| {
        let output = admitd(&["check", "--config", &config, "-o", format, &file], "");
        let all = format!("{}{}", output.stdout, output.stderr);
        assert!(
            !all.contains(['\u{1b}', '\u{0}']) && !all.lines().any(|line| line.starts_with("::")),
            "{format}: {all}"
        );
        output.stdout
    };
    assert_eq!(print("text").lines().count(), 8);
    let result = &json(&print("json"))["results"][0];
    assert_eq!(result["name"], NASTY);
    assert_eq!(result["findings"][0]["message"], NASTY);
    assert_eq!(result["file"], file);
    assert_eq!(yaml_documents(&print("yaml"))[0]["data"], json!({NASTY: NASTY}));
    assert_eq!(
        yaml_documents(&print("policyreport"))[0]["results"][0]["resources"][0]["name"],
        NASTY
    );

    let sarif = &json(&print("sarif"))["runs"][0];
    assert_has(sarif["results"][0]["message"]["text"].as_str().unwrap(), &[r"[c\](d)"]);
    let location = &sarif["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"];
    assert_has(location["uri"].as_str().unwrap(), &["/a%20%22%3C%0A%1B.yaml"]);
    assert_eq!(sarif["results"][0]["level"], "error");
    assert_eq!(sarif["invocations"][0]["executionSuccessful"], false);

    let xml = print("junit");
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let tags: Vec<_> = junit
        .descendants()
        .filter(|node| node.is_element())
        .map(|node| node.tag_name().name())
        .collect();
    assert_eq!(
        tags,
        [
            "testsuites",
            "testsuite",
            "testcase",
            "failure",
            "testcase",
            "testcase",
            "error"
        ]
    );
    let failure = junit.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert_has(failure.text().unwrap(), &["a\"'<b>&]]>\\n"]);
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    for (arguments, code) in [
        ("check testdata/examples", 1),
        ("check -o json testdata/examples", 1),
        ("print schema", 0),
        ("quota -o json --state testdata/examples", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(BINARY)
            .args(arguments.split(' '))
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(code), "{arguments}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments}");
    }
}
