//! Finding the programs that tests need, and installing them if they are missing.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const CONTROL_PLANE: [&str; 6] = [
    "kube-apiserver",
    "kubelet",
    "kube-controller-manager",
    "kube-scheduler",
    "etcd",
    "kubectl",
];

/// Packages of conda-forge that are installed together.
struct Environment {
    /// Its folder in the cache.
    name: &'static str,
    packages: &'static [&'static str],
}

impl Environment {
    /// The one that brings a program.
    fn of(program: &str) -> Option<Self> {
        let environment = |name, packages| Some(Self { name, packages });
        if CONTROL_PLANE.contains(&program) {
            return environment("control-plane", &["kubernetes-server", "kubernetes-client", "etcd"]);
        }
        match program {
            "helm" => environment("helm", &["kubernetes-helm"]),
            "prometheus" => environment("prometheus", &["prometheus"]),
            "opa" => environment("opa", &["opa"]),
            "openssl" => environment("openssl", &["openssl"]),
            _ => None,
        }
    }
}

/// The path of a program: from `KUBEBUILDER_ASSETS`, `PATH`, or the cache, into which it is installed once.
pub fn program(name: &str) -> PathBuf {
    // What came with the API server is of its version.
    if ["kubectl", "kubelet", "kube-controller-manager", "kube-scheduler"].contains(&name) {
        let sibling = program("kube-apiserver").with_file_name(name);
        if sibling.is_file() {
            return sibling;
        }
    }
    if let Some(path) = on_path(name) {
        return path;
    }
    let Some(environment) = Environment::of(name) else {
        panic!(
            "{name} is missing. Install it with your system's package manager (on Debian, h2load is in nghttp2-client, and chromedriver in chromium-driver)."
        );
    };
    let Some(path) = install(name, &environment) else {
        panic!(
            "{name} is missing. Put it on PATH, or install micromamba, mamba or conda, and it will be fetched from \
             conda-forge ({}). For kube-apiserver, etcd and kubectl, KUBEBUILDER_ASSETS or setup-envtest will do too.",
            environment.packages.join(", ")
        );
    };
    path
}

fn cache() -> PathBuf {
    if let Some(cache) = env::var_os("XDG_CACHE_HOME") {
        return Path::new(&cache).join("admitd");
    }
    if let Some(home) = env::var_os("HOME") {
        return Path::new(&home).join(".cache/admitd");
    }
    env::temp_dir().join("admitd")
}

fn on_path(name: &str) -> Option<PathBuf> {
    for variable in ["KUBEBUILDER_ASSETS", "PATH"] {
        let Some(folders) = env::var_os(variable) else {
            continue;
        };
        for folder in env::split_paths(&folders) {
            let path = folder.join(name);
            if path.is_file() {
                return Some(path);
            }
        }
    }
    None
}

fn install(name: &str, environment: &Environment) -> Option<PathBuf> {
    fs::create_dir_all(cache()).ok()?;
    let prefix = cache().join(environment.name);
    // Tests run in parallel, and one installs for all.
    let lock = File::create(prefix.with_extension("lock")).ok()?;
    lock.lock().ok()?;
    let path = prefix.join("bin").join(name);
    let complete = prefix.with_extension("complete");
    if complete.exists() && path.is_file() {
        return Some(path);
    }
    let _ = fs::remove_dir_all(&prefix);
    if install_with_conda(&prefix, environment.packages) {
        File::create(complete).ok()?;
        return Some(path);
    }
    if CONTROL_PLANE.contains(&name) {
        return install_with_envtest(name);
    }
    None
}

/// Whether one of the installers has succeeded.
fn install_with_conda(prefix: &Path, packages: &[&str]) -> bool {
    for installer in ["micromamba", "mamba", "conda"] {
        let Some(installer) = on_path(installer) else {
            continue;
        };
        eprintln!("installing {} into {}", packages.join(", "), prefix.display());
        let mut command = Command::new(installer);
        command.args(["create", "--quiet", "--yes"]);
        command.args(["--override-channels", "--channel", "conda-forge"]);
        command.arg("--prefix").arg(prefix).args(packages);
        command.stdout(Stdio::null());
        if command.status().is_ok_and(|status| status.success()) {
            return true;
        }
    }
    false
}

fn install_with_envtest(name: &str) -> Option<PathBuf> {
    let mut command = Command::new(on_path("setup-envtest")?);
    command.args(["use", "--print", "path", "--bin-dir"]);
    command.arg(cache().join("envtest"));
    let printed = String::from_utf8(command.output().ok()?.stdout).ok()?;
    let path = Path::new(printed.trim()).join(name);
    path.is_file().then_some(path)
}
