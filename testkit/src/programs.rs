//! Finding the programs that tests need, and installing them if they are missing.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const CONTROL_PLANE: [&str; 3] = ["kube-apiserver", "etcd", "kubectl"];

/// The folder in the cache, and the conda-forge packages, that bring a program.
fn packages(name: &str) -> (&'static str, &'static [&'static str]) {
    match name {
        _ if CONTROL_PLANE.contains(&name) => ("control-plane", &["kubernetes-server", "kubernetes-client", "etcd"]),
        "helm" => ("helm", &["kubernetes-helm"]),
        "prometheus" => ("prometheus", &["prometheus"]),
        "opa" => ("opa", &["opa"]),
        "openssl" => ("openssl", &["openssl"]),
        _ => ("", &[]),
    }
}

fn cache() -> PathBuf {
    let home = || Some(Path::new(&env::var_os("HOME")?).join(".cache"));
    env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home)
        .unwrap_or_else(env::temp_dir)
        .join("admitd")
}

fn on_path(name: &str) -> Option<PathBuf> {
    let folders = [env::var_os("KUBEBUILDER_ASSETS"), env::var_os("PATH")]
        .into_iter()
        .flatten();
    folders
        .flat_map(|list| env::split_paths(&list).collect::<Vec<_>>())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The path of a program: from `KUBEBUILDER_ASSETS`, `PATH`, or the cache, into which it is installed once.
pub fn program(name: &str) -> PathBuf {
    // The kubectl that came with the API server is of its version.
    let sibling = (name == "kubectl")
        .then(|| program("kube-apiserver").with_file_name(name))
        .filter(|path| path.is_file());
    let (folder, packages) = packages(name);
    sibling.or_else(|| on_path(name)).or_else(|| install(name, &cache().join(folder), packages)).unwrap_or_else(|| {
        let how = match packages {
            [] => "Install it with your system's package manager (on Debian, h2load is in nghttp2-client).".into(),
            _ => format!(
                "Put it on PATH, or install micromamba, mamba or conda, and it will be fetched from conda-forge ({}). \
                 For kube-apiserver, etcd and kubectl, KUBEBUILDER_ASSETS or setup-envtest will do too.",
                packages.join(", ")
            ),
        };
        panic!("{name} is missing. {how}")
    })
}

fn install(name: &str, prefix: &Path, packages: &[&str]) -> Option<PathBuf> {
    packages.first()?;
    fs::create_dir_all(cache()).ok()?;
    // Tests run in parallel, and one installs for all.
    let lock = File::create(prefix.with_extension("lock")).ok()?;
    lock.lock().ok()?;
    let (path, complete) = (prefix.join("bin").join(name), prefix.with_extension("complete"));
    if complete.exists() && path.is_file() {
        return Some(path);
    }
    let _ = fs::remove_dir_all(prefix);
    let with_conda = |installer: PathBuf| {
        eprintln!("installing {} into {}", packages.join(", "), prefix.display());
        let mut create = Command::new(installer);
        create
            .args([
                "create",
                "--quiet",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix);
        create
            .args(packages)
            .stdout(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    if ["micromamba", "mamba", "conda"]
        .into_iter()
        .filter_map(on_path)
        .any(with_conda)
    {
        return File::create(complete).ok().map(|_| path);
    }
    let mut envtest = Command::new(on_path("setup-envtest").filter(|_| CONTROL_PLANE.contains(&name))?);
    let printed = envtest
        .args(["use", "--print", "path", "--bin-dir"])
        .arg(cache().join("envtest"))
        .output()
        .ok()?
        .stdout;
    Some(Path::new(String::from_utf8(printed).ok()?.trim()).join(name)).filter(|path| path.is_file())
}
