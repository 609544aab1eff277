//! The command of a multi-node worker, as it is printed, with stubs for DNS, the clock and vLLM.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use admitd_testkit::{Output, run};

use super::printed;
use crate::{assert_has, write};

/// Gives the first line of `answers`, and drops it unless it is the last.
const GETENT: &str = r#"
[ "$*" = "ahosts big-workers" ] || exit 1
for address in $(head -n 1 answers); do
  printf '%-15s STREAM big-workers\n%-15s DGRAM\n' "$address" "$address"
done
[ "$(wc -l <answers)" -le 1 ] || sed -i 1d answers
"#;

/// Starts one of three workers. Each answer is the addresses that one lookup finds.
fn start_worker(pod_ip: &str, answers: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    write(&folder, "answers", answers.join("\n") + "\n");
    for (name, body) in [
        ("getent", GETENT),
        ("sleep", r#"echo "sleep $*""#),
        ("vllm", r#"echo "vllm $*""#),
    ] {
        let path = write(&folder, name, format!("#!/bin/sh\n{body}"));
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let environment = [
        ("PIPELINE_PARALLEL_SIZE", "4"),
        ("TENSOR_PARALLEL_SIZE", "2"),
        ("ISVC_NAME", "big"),
        ("HEAD_SVC", "big-head"),
        ("WORKER_SVC", "big-workers"),
        ("POD_IP", pod_ip),
    ];

    let runtime = printed(&["vllm-multinode"]).remove(0);
    let container = &runtime["spec"]["workerSpec"]["containers"][0];
    let mut words = Vec::new();
    for key in ["command", "args"] {
        for word in container[key].as_array().unwrap() {
            words.push(expand(word.as_str().unwrap(), &environment));
        }
    }
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .envs(environment)
        .env("PATH", path)
        .current_dir(&folder);
    run(&mut command, "")
}

/// What a kubelet does to a container's command and arguments.
fn expand(word: &str, environment: &[(&str, &str)]) -> String {
    let mut word = word.replace("$$", "$");
    for (name, value) in environment {
        word = word.replace(&format!("$({name})"), value);
    }
    word
}

fn vllm_of_rank(rank: u32) -> String {
    format!(
        "vllm serve /mnt/models --served-model-name=big --headless --node-rank={rank} --master-addr=big-head \
         --port=8080 --distributed-executor-backend=mp --tensor-parallel-size=2 --pipeline-parallel-size=4 \
         --nnodes=4 --master-port=29500\n"
    )
}

#[test]
fn each_worker_gets_its_own_rank_in_whatever_order_dns_answers() {
    for (pod_ip, answer, rank) in [
        ("10.0.0.1", "10.0.0.2 10.0.0.11 10.0.0.1", 1),
        ("10.0.0.11", "10.0.0.11 10.0.0.1 10.0.0.2", 2),
        ("10.0.0.2", "10.0.0.1 10.0.0.2 10.0.0.11", 3),
    ] {
        assert_eq!(start_worker(pod_ip, &[answer]).ok(), vllm_of_rank(rank));
    }
}

#[test]
fn a_worker_waits_for_the_others() {
    let output = start_worker("fd00::2", &["", "fd00::2 fd00::3", "fd00::1 fd00::2 fd00::3"]).ok();
    assert_eq!(output, format!("sleep 1\nsleep 1\n{}", vllm_of_rank(2)));
}

#[test]
fn a_worker_with_no_rank_fails_after_30_seconds() {
    let too_few = "10.0.0.1 10.0.0.2";
    let too_many = "10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4";
    let only_others = "10.0.0.11 10.0.0.2 10.0.0.3";
    for answer in ["", too_few, too_many, only_others] {
        let output = start_worker("10.0.0.1", &[answer]);
        assert_eq!(output.code, Some(1));
        assert_eq!(output.stdout, "sleep 1\n".repeat(30));
        assert_has(
            &output.stderr,
            &["no rank: big-workers should have 3 addresses, 10.0.0.1 among them"],
        );
    }
}
