//! Files as people save them.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{check, findings};
use crate::{admitd, assert_has, json, write, yaml_documents};

const CLEAN: &str = "\
apiVersion: inference.llmkube.dev/v1alpha1
kind: GPUQuota
metadata: {name: quota, namespace: team}
spec: {namespaceRef: team, gpuCount: 1}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: chat
  namespace: team
  annotations: {note: é}
spec:
  predictor:
    model: {resources: {limits: {nvidia.com/gpu: 2}}}
";

#[test]
fn every_way_of_saving_gives_the_same_result() {
    let expected = |line: u32| json!({"policy": "gpu-quota", "effect": "denied", "reason": "gpu-count", "path": "spec", "line": line});
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(unit)
            .collect::<Vec<u8>>()
    };
    let objects = yaml_documents(CLEAN);
    let merged = CLEAN
        .replace(
            "  predictor:\n",
            "  x: &gpus {limits: {nvidia.com/gpu: 2}}\n  predictor:\n",
        )
        .replace("{resources: {limits: {nvidia.com/gpu: 2}}}", "{resources: {<<: *gpus}}");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    for (name, bytes, line) in [
        ("clean", CLEAN.into(), 12),
        ("CRLF", CLEAN.replace('\n', "\r\n").into(), 12),
        (
            "BOMs",
            format!("\u{feff}{}", CLEAN.replace("---\n", "---\n\u{feff}")).into(),
            12,
        ),
        ("UTF-16LE", utf16(u16::to_le_bytes), 12),
        ("UTF-16BE", utf16(u16::to_be_bytes), 12),
        (
            "empty documents",
            format!("%YAML 1.1\n---\n# nothing\n--- # here\n{CLEAN}...\n---\n").into(),
            16,
        ),
        ("no final newline", CLEAN.trim_end().into(), 12),
        (
            "a quantity as a string",
            CLEAN.replace("gpu: 2", "gpu: 2000m").into(),
            12,
        ),
        ("anchors", merged.into(), 12),
        ("a List", list.to_string().into(), 1),
        (
            "JSON with tabs and escapes",
            serde_json::to_string_pretty(&list)
                .unwrap()
                .replace("  ", "\t")
                .replace('é', r"\ud83d\ude00\/")
                .into(),
            26,
        ),
        (
            "JSON objects in a row",
            format!("{}\n{}\n", objects[0], objects[1]).into(),
            2,
        ),
    ] {
        let (code, report) = check(&["-"], bytes);
        let finding = &report["results"][1]["findings"][0];
        assert_eq!(code, 1, "{name}: {report}");
        assert_eq!(
            finding.with(json!({"message": null})),
            expected(line),
            "{name}: {report}"
        );
        assert_has(finding["message"].as_str().unwrap(), &["chat needs 2 GPUs"]);
    }
}

#[test]
fn scalars_are_read_and_written_as_kubectl_reads_them() {
    let scalars = "yes, on, n, Off, yEs, 010, 0o17, 08, 0x1F, 0b11, -0x1, 1_000, 1e3, 1.0, 1., .5, +3, 1:30, 2026-01-02, 1e400, \
                   '010', \"on\", '1e3', '0o17', 'y', '1_000', '~', '<<', !!str 5, !!int '3', !!binary aGk=, !other x, a#b, -, 1.2.3";
    let text = format!(
        "apiVersion: v1\nkind: Widget\nmetadata: {{name: w, namespace: a}}\nbase: &b {{p: 1, q: 1}}\nmerged: {{p: 2, <<: *b, q: 2, 3: x, no: y}}\nblock: |\n  a\n\n  b\nvalues:\n- {}\n",
        scalars.replace(", -,", ", '-',").replace(", ", "\n- ")
    );
    let by_kubectl = |text: &str| {
        let mut kubectl = std::process::Command::new(admitd_testkit::program("kubectl"));
        kubectl
            .env("KUBECONFIG", "/dev/null")
            .args(["label", "--local", "-f", "-", "-o", "json", "a=b"]);
        json(&admitd_testkit::run(&mut kubectl, text).ok())
    };
    // What admitd prints has been through its reader and its writer.
    assert_eq!(
        by_kubectl(&admitd(&["check", "-o", "yaml", "-"], &text).ok()),
        by_kubectl(&text)
    );
}

#[test]
fn a_broken_file_is_named_with_its_line_and_the_others_are_still_judged() {
    let folder = tempfile::tempdir().unwrap();
    let head = "apiVersion: v1\nkind: Pod\nmetadata:\n";
    let bomb: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)))
        .collect();
    for (name, text) in [
        ("chart/Chart.yaml", "apiVersion: v2\nname: chart\n".to_owned()),
        ("chart/values.yaml", "replicas: 2\n".into()),
        (
            "chart/templates/a.yaml",
            format!("{head}  name: {{{{ .Release.Name }}}}\n"),
        ),
        (
            "chart/templates/b.yaml",
            format!("{{{{- if .Values.on }}}}\n{head}  name: b\n{{{{- end }}}}\n"),
        ),
        (
            "chart/templates/c.yaml",
            format!("{head}  name: c-{{{{ .Release.Name }}}}\n"),
        ),
        (
            "kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n".into(),
        ),
        ("bomb.yaml", format!("a0: &a0 x\n{bomb}")),
        (
            "broken.yaml",
            format!("{head}  name: a\n    b: [\n---\n{}", isvc("team", "7b")),
        ),
        ("deep.json", "[".repeat(100_000)),
        ("duplicate.yaml", format!("{head}  name: a\n  name: b\n")),
        ("half.yaml", "kind: Pod\nmetadata: {name: a}\n".into()),
        ("number.yaml", format!("{head}  name: 010\n")),
        ("README.md", "not: [yaml".into()),
        (".git/config.yaml", "not: [yaml".into()),
    ] {
        write(&folder, name, text);
    }
    write(&folder, "latin1.yaml", b"a: b\nc: \xe9\n");
    let root = folder.path().to_str().unwrap();
    let (code, report) = check(&["--render=false", root], "");
    assert_eq!(code, 2);
    assert_eq!(findings(&report), ["7b: isvc-name"]);
    assert_eq!(report["summary"]["skipped"], 3);
    let expected = [
        ("bomb.yaml", "aliases expand too far"),
        ("broken.yaml:5", "broken YAML"),
        ("chart/templates/a.yaml:4", "unrendered template"),
        ("chart/templates/b.yaml:1", "unrendered template"),
        ("chart/templates/c.yaml:4", "unrendered template"),
        ("deep.json:1", "nests deeper than 128 levels"),
        ("half.yaml:1", "no apiVersion"),
        ("latin1.yaml", "line 2 is not UTF-8"),
        ("number.yaml:4", "metadata.name is read as 8; quote it"),
    ];
    let stderr = admitd(&["check", "--render=false", root], "").stderr;
    assert_has(
        &stderr,
        &[&format!(r#"warning: {root}/duplicate.yaml:5: duplicate key "name""#)],
    );
    let errors: Vec<_> = stderr.lines().filter(|line| line.starts_with("error")).collect();
    assert_eq!(errors.len(), expected.len(), "{stderr}");
    for (line, (place, cause)) in errors.iter().zip(expected) {
        assert_has(line, &[&format!("error: {root}/{place}"), cause]);
    }
}

#[test]
fn nothing_checked_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let values = write(&folder, "values.yaml", "replicas: 2\n");
    let empty_list: Value = json!({"apiVersion": "v1", "kind": "List", "items": []});
    for (path, input, cause) in [
        (folder.path().to_str().unwrap(), String::new(), "nothing was checked"),
        ("-", "# only a comment\n---\n".into(), "nothing was checked"),
        ("-", empty_list.to_string(), "nothing was checked"),
        (&values, String::new(), "values.yaml:1: this is no manifest"),
        ("nonesuch.yaml", String::new(), "nonesuch.yaml: No such file"),
    ] {
        let output = admitd(&["check", path], input);
        assert_eq!(output.code, Some(2));
        assert_has(&output.stderr, &[cause]);
    }
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, cause) in [
        (
            CLEAN.replace("  name: chat", "\tname: chat"),
            "stdin:9: broken YAML: indent with spaces",
        ),
        (CLEAN.replace("name: chat", "name:\u{a0}chat"), "no-break space"),
        (
            format!("```yaml\n{CLEAN}```\n"),
            "stdin:1: broken YAML: remove the Markdown fence",
        ),
    ] {
        assert_has(&admitd(&["check", "-"], text).stderr, &[cause]);
    }
}

#[test]
fn a_long_text_keeps_its_characters_wherever_the_readers_buffer_ends() {
    let text = "é☃😀x".repeat(9000);
    let manifest = config_map("team", "a", json!({"text": text})).to_string();
    let printed = admitd(&["check", "-o", "yaml", "-"], format!("# no JSON\n{manifest}")).ok();
    assert_eq!(yaml_documents(&printed)[0]["data"]["text"], text);
}
