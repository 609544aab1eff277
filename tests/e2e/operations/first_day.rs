//! The guide "Getting started", command by command, and what `admitd doctor` says of an install that is broken.

use std::os::unix::fs::symlink;
use std::path::{Path, absolute};

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, Output, PATIENCE, program, run, wait_for, wait_until};
use serde_json::json;
use tempfile::TempDir;

use super::chart::run_pod;
use crate::{BINARY, assert_has, validating_configuration};

/// A shell in a folder of its own, with the chart and the programs.
struct Shell<'a> {
    plane: &'a ControlPlane,
    folder: TempDir,
}

impl<'a> Shell<'a> {
    fn new(plane: &'a ControlPlane) -> Self {
        let folder = TempDir::new().unwrap();
        let link = |target: &Path, name: &str| symlink(absolute(target).unwrap(), folder.path().join(name)).unwrap();
        link("manifests".as_ref(), "manifests");
        ["admitd", "kubectl-admitd"]
            .iter()
            .for_each(|name| link(BINARY.as_ref(), name));
        ["kubectl", "helm"].iter().for_each(|name| link(&program(name), name));
        Self { plane, folder }
    }

    fn run(&self, script: &str) -> Output {
        let path = format!("{}:{}", self.folder.path().display(), std::env::var("PATH").unwrap());
        let mut shell = self.plane.command("sh".as_ref());
        run(
            shell.current_dir(&self.folder).env("PATH", path).args(["-ec", script]),
            "",
        )
    }

    /// Runs `command` until it prints each of the `expected` lines. Spaces do not matter, and `…` stands for any text.
    #[track_caller]
    fn until_printed(&self, command: &str, expected: &str) -> Output {
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let started = std::time::Instant::now();
        wait_for(command, || {
            let output = self.run(command);
            let printed = words(&format!("{}{}", output.stdout, output.stderr));
            let missing = expected.split(['\n', '…']).find(|part| !printed.contains(&words(part)));
            assert!(
                missing.is_none() || started.elapsed() < PATIENCE / 2,
                "`{command}` lacks {missing:?}: {output:?}"
            );
            missing.is_none().then_some(output)
        })
    }
}

/// The cluster that the guide starts from.
fn add_teams(plane: &ControlPlane) {
    let node = named("v1", "Node", "", "gpu-node");
    let status = json!({"capacity": {"nvidia.com/gpu": "16"}, "allocatable": {"nvidia.com/gpu": "16"}});
    let labelled = node.labelled("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3");
    plane
        .patch_at(&node, "status", labelled.with(json!({"status": status})))
        .ok();
    for team in ["vision", "speech"] {
        let hard = json!({"hard": {"requests.nvidia.com/gpu": "8", "pods": "50"}});
        let quota = named("v1", "ResourceQuota", team, "compute").with_spec(hard);
        plane.create_all([&namespace(team).labelled("cost-center", "cc-410"), &quota]);
        plane.until(&quota, |quota| quota["status"]["used"].is_object());
    }
    let detector = plane.create(&deployment("vision", "detector", 4)).ok();
    plane.until(&detector, |detector| detector["status"]["readyReplicas"] == 4);
}

#[test]
fn the_guide_leads_from_resource_quotas_to_lending_and_a_bill() {
    let plane = ControlPlane::bare();
    let _controllers = Controllers::start(&plane);
    add_teams(&plane);
    let shell = Shell::new(&plane);
    assert_has(
        &shell.run("admitd doctor").stdout,
        &["PROBLEM  registration", "install the chart"],
    );

    let guide = std::fs::read_to_string("docs/getting-started.md").unwrap();
    let mut server = None;
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("yaml", text) => {
                let name = text.lines().next().unwrap().strip_prefix("# ").unwrap();
                std::fs::write(shell.folder.path().join(name), text).unwrap();
            }
            ("sh", script) => {
                shell.run(script).ok();
                // No kubelet runs the chart's Pods here.
                server.get_or_insert_with(|| run_pod(&plane));
            }
            (_, session) => {
                for step in session.strip_prefix("$ ").unwrap().split("\n$ ") {
                    let (command, expected) = step.split_once('\n').unwrap();
                    shell.until_printed(command, expected);
                }
            }
        }
    }
    let bill = crate::json(&shell.run("admitd usage -n vision -o json").ok());
    assert!(
        bill["total"]["cost"].as_f64() > Some(0.0) && bill["total"]["unpricedGpuHours"].as_f64().unwrap_or(0.0) == 0.0,
        "{bill}"
    );
    assert_has(
        &shell.run("kubectl admitd quota --namespace vision").ok(),
        &["deployments.apps/detector"],
    );
    assert_has(&shell.run("kubectl admitd --help").ok(), &["Usage: kubectl admitd"]);
    shell.run("admitd doctor").ok();

    for (harm, finding) in [
        (
            "kubectl patch cgq speech --type=merge -p '{\"spec\": {\"mode\": \"warn\"}}'",
            "PROBLEM quotas these deny nothing: speech",
        ),
        (
            "kubectl delete cgq vision everyone-else",
            "PROBLEM coverage no quota covers vision (14 GPUs)",
        ),
        (
            "kubectl label node gpu-node nvidia.com/gpu.product-",
            "warning prices the config has no model for the GPUs of gpu-node",
        ),
        (
            "kubectl delete rolebinding -n admitd-system admitd",
            "PROBLEM rights admitd may not",
        ),
    ] {
        shell.run(harm).ok();
        assert_eq!(shell.until_printed("admitd doctor", finding).code, Some(1));
    }
    server.unwrap().kill();
    let said = shell.until_printed("admitd doctor", "PROBLEM registration the API server gets no answer");
    assert!(!said.stdout.contains("/validate/"), "{said:?}");
    plane.patch(&validating_configuration(), json!({"webhooks": null})).ok();
    wait_until("the missing entries to show", || {
        shell.run("admitd doctor").stdout.contains("lacks ")
    });
}
