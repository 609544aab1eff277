//! `admitd test`.

use admitd_testkit::objects::*;
use serde_json::json;

use crate::{admitd, assert_has, json, write};

const CASES: &str = "\
- name: a digit first
  object: service.json
  expect: {allowed: false, policy: isvc-name, message: [metadata.name]}
- name: with another config
  config: off.yaml
  object: service.json
  expect: {allowed: true, unchanged: true}
";

fn folder_with(cases: impl AsRef<[u8]>) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "service.json", isvc("team", "7b").to_string());
    write(&folder, "off.yaml", "defaultMode: off\n");
    let path = write(&folder, "cases.yaml", cases);
    (folder, path)
}

#[test]
fn the_cookbook_holds_and_the_manual_shows_each_of_its_rules() {
    let output = admitd(&["test", "docs/cookbook"], "").ok();
    assert_has(&output, &[" passed, 0 failed"]);
    let page = std::fs::read_to_string("docs/cookbook.md").unwrap();
    for folder in std::fs::read_dir("docs/cookbook").unwrap() {
        let name = folder.unwrap().file_name().into_string().unwrap();
        assert_has(&page, &[&format!("cookbook/{name}/config.yaml")]);
    }
}

#[test]
fn a_wrong_expectation_fails_with_what_was_expected_and_got() {
    for (right, wrong, miss) in [
        (
            "allowed: false, policy: isvc-name, message: [metadata.name]",
            "allowed: true",
            "expected it to be admitted, got: [isvc-name]",
        ),
        (
            "policy: isvc-name",
            "policy: gpu-quota",
            r#"expected "[gpu-quota]" in the denial"#,
        ),
        ("[metadata.name]", "[spec]", r#"expected "spec" in the denial"#),
        ("unchanged: true", "unchanged: false", "expected a patch, got none"),
        (
            "unchanged: true",
            "warnings: [careful]",
            r#"expected a warning with "careful""#,
        ),
        (
            "unchanged: true",
            "has: {/metadata/name: 8b}",
            r#"expected "8b" at /metadata/name, got "7b""#,
        ),
    ] {
        let (_folder, path) = folder_with(CASES.replace(right, wrong));
        let output = admitd(&["test", &path], "");
        assert_eq!(output.code, Some(1), "{wrong}");
        assert_has(&output.stdout, &["cases.yaml:", miss, "1 passed, 1 failed"]);
        let summary = json(&admitd(&["test", "-o", "json", &path], "").stdout)["summary"].take();
        assert_eq!(summary, json!({"passed": 1, "failed": 1, "errors": 0}));
        assert_has(
            &admitd(&["test", "-o", "junit", &path], "").stdout,
            &[r#"tests="2" failures="1""#],
        );
    }
}

#[test]
fn a_mistake_in_a_file_is_an_error_and_never_a_pass() {
    for (right, wrong, cause) in [
        ("unchanged", "unchanegd", r#"did you mean "unchanged"?"#),
        ("config: off.yaml", "config: none.yaml", "none.yaml"),
        ("  config: off.yaml\n", "  expect: {}\n", r#"duplicate key "expect""#),
        (CASES, "# nothing\n", "nothing was tested"),
    ] {
        let (_folder, path) = folder_with(CASES.replace(right, wrong));
        let output = admitd(&["test", &path], "");
        assert_eq!(output.code, Some(2), "{wrong}");
        assert_has(&output.stderr, &[cause]);
    }
}

#[test]
fn cases_and_configs_may_be_saved_as_windows_saves_them() {
    let with_mark = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for is_utf16 in [false, true] {
        let saved = |text: &str| -> Vec<u8> {
            if is_utf16 {
                with_mark(text).encode_utf16().flat_map(u16::to_le_bytes).collect()
            } else {
                with_mark(text).into()
            }
        };
        let (folder, path) = folder_with(saved(CASES));
        write(&folder, "off.yaml", saved("# none\ndefaultMode: off\n"));
        assert_eq!(admitd(&["test", &path], "").ok(), "2 passed, 0 failed\n");
    }
}
