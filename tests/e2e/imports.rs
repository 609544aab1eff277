//! Imports run one way: down the table in each crate's `lib.rs`, and in no circle within a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

const CRATES: [&str; 4] = ["core/src", "quota/src", "webhooks/src", "src"];

/// A path such as `["usage", "running"]`.
type Module = Vec<String>;

/// Each module of a crate, with every module that it names outside its comments and tests.
fn imports(folder: &Path) -> BTreeSet<(Module, Module)> {
    let path = Regex::new(r"\b(crate|super)((?:::[a-z_0-9]+)+)").unwrap();
    let mut imports = BTreeSet::new();
    for file in WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_none_or(|extension| extension != "rs") || file.ends_with("tests.rs") {
            continue;
        }
        let relative = file.strip_prefix(folder).unwrap().with_extension("");
        let module: Module = relative.iter().map(|part| part.to_string_lossy().into()).collect();
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {");
        for found in code
            .filter(|line| !line.trim().starts_with("//"))
            .flat_map(|line| path.captures_iter(line))
        {
            let mut target = if &found[1] == "crate" {
                Module::new()
            } else {
                module.clone()
            };
            for part in found[0].split("::") {
                match part {
                    "crate" => {}
                    "super" => drop(target.pop()),
                    name => target.push(name.into()),
                }
            }
            let is_module = |module: &Module| folder.join(module.join("/")).with_extension("rs").exists();
            while !target.is_empty() && !is_module(&target) {
                target.pop();
            }
            imports.insert((module.clone(), target));
        }
    }
    imports
}

/// The imports between modules of one parent. `a::b::c` importing `a::d` is `a::b` importing `a::d`.
fn between_siblings(folder: &Path) -> BTreeSet<(String, String)> {
    let siblings = |(from, to): (Module, Module)| {
        let shared = from.iter().zip(&to).position(|(one, other)| one != other)?;
        Some((from[..=shared].join("::"), to[..=shared].join("::")))
    };
    imports(folder).into_iter().filter_map(siblings).collect()
}

fn folder_of(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[test]
fn a_module_imports_only_from_the_rows_above_it() {
    let name = Regex::new(r"`(\w+)`").unwrap();
    for folder in CRATES.map(folder_of) {
        let text = fs::read_to_string(folder.join("lib.rs")).unwrap();
        let first_cells = text
            .lines()
            .filter_map(|line| line.strip_prefix("//! |")?.split('|').next());
        let mut rows = BTreeMap::new();
        for (row, cell) in first_cells.enumerate() {
            rows.extend(name.captures_iter(cell).map(|found| (found[1].to_owned(), row)));
        }
        let mut imports = between_siblings(&folder);
        imports.retain(|(from, _)| !from.contains("::") && from != "lib");
        assert!(!imports.is_empty());
        let row_of = |module: &String| rows.get(module).unwrap_or_else(|| panic!("{module} has no row"));
        imports.retain(|(from, to)| row_of(to) >= row_of(from));
        assert_eq!(imports, BTreeSet::new(), "in {folder:?}");
    }
}

#[test]
fn no_modules_import_each_other() {
    for folder in CRATES.map(folder_of) {
        let mut imports = between_siblings(&folder);
        // An import that no other leads to, or that leads to no other, is in no circle.
        loop {
            let before = imports.clone();
            imports.retain(|(from, to)| {
                before.iter().any(|(next, _)| next == to) && before.iter().any(|(_, previous)| previous == from)
            });
            if imports == before {
                break;
            }
        }
        assert_eq!(imports, BTreeSet::new(), "in {folder:?}");
    }
}
