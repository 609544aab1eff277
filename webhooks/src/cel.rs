//! CEL as Kubernetes 1.34 has it, for rules, users' own kinds and ValidatingAdmissionPolicies.
//!
//! The `cel` crate parses and evaluates. `library` adds Kubernetes' functions, `rewrite` its macros and a bound
//! on loops, `cost` the API server's limit for its own policies, and `scope` gives an expression its inputs.

mod budget;
mod cost;
mod instrument;
mod library;
mod reads;
mod rewrite;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{fmt, thread};

use admitd_core::k8s::text::{Quoted, listed};
use cel::IdedExpr;
use regex::Regex;

use self::library::ENV;
pub(crate) use self::reads::{Reads, Sample};
pub(crate) use self::scope::{Failure, Input, Scope};
use crate::settings::ConfigError;

/// Before a variable's own name, it makes the name by which expressions read it.
const VARIABLES: &str = "variables.";
/// The input that only a live API server can give.
pub(crate) const AUTHORIZER: &str = "authorizer";

/// Only what is used of it takes memory.
const PARSER_STACK: usize = 64 << 20;

pub(crate) struct Program {
    source: String,
    tree: IdedExpr,
    /// The inputs and the variables that it reads itself.
    names: BTreeSet<String>,
    /// The tree that counts its cost, if it is of a policy that the API server evaluates.
    counting_tree: Option<IdedExpr>,
    /// Keeps its regular expressions compiled.
    _patterns: Vec<Arc<Regex>>,
}

impl Program {
    /// It may read `inputs`, and `variables` by their own names. With the input `authorizer`, it is taken for
    /// an expression of an admission policy.
    pub fn compile(source: &str, inputs: &[&str], variables: &[String]) -> Result<Self, String> {
        let mut tree = parse(source)?;
        let used = rewrite::rewrite(&mut tree)?;
        let has_authorizer = inputs.contains(&AUTHORIZER);
        let is_of_mutation =
            |name: &str| has_authorizer && matches!(name.split('.').next(), Some("Object" | "JSONPatch"));
        if let Some(unknown) = used.types.iter().find(|name| !is_of_mutation(name)) {
            return Err(format!("unknown type {}", Quoted(unknown)));
        }
        if let Some(unknown) = used.functions.iter().find(|name| !library::has(name, has_authorizer)) {
            return Err(format!("unknown function {}", Quoted(unknown)));
        }
        for name in &used.names {
            match name.strip_prefix(VARIABLES) {
                Some(own) if !variables.iter().any(|known| known == own) => {
                    let known = variables.iter().map(String::as_str);
                    return Err(ConfigError::unknown("", "variable", own, known).message);
                }
                None if !inputs.contains(&name.as_str()) && !library::has_type(name) => {
                    let verb = if inputs.len() == 1 { "is" } else { "are" };
                    return Err(format!(
                        "unknown variable {}; there {verb} {}",
                        Quoted(name),
                        listed(inputs)
                    ));
                }
                _ => {}
            }
        }
        let patterns = used.patterns.iter().map(|pattern| library::compile_literal(pattern));
        let mut counting_tree = has_authorizer.then(|| tree.clone());
        counting_tree.iter_mut().for_each(instrument::instrument);
        Ok(Self {
            source: source.into(),
            counting_tree,
            _patterns: patterns.collect::<Result<_, _>>()?,
            tree,
            names: used.names,
        })
    }

    /// Whether it reads `name`, by itself or through `variables`.
    pub fn reads(&self, name: &str, variables: &Variables) -> bool {
        variables.reachable_from(self).contains(name)
    }
}

/// The parser takes much stack for each level of nesting, and must not end a server that reloads its config.
fn parse(source: &str) -> Result<IdedExpr, String> {
    let parse = || match ENV.compile(source) {
        Ok(program) => Ok(program.expression().clone()),
        Err(errors) => Err(match errors.errors.first() {
            Some(error) => format!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
            None => "it does not parse".into(),
        }),
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(PARSER_STACK)
            .spawn_scoped(scope, parse);
        let parser = parser.map_err(|error| format!("cannot start the parser: {error}"))?;
        parser.join().unwrap_or_else(|_| Err("it does not parse".into()))
    })
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.source.trim())
    }
}

/// Named expressions that others can read. Each is evaluated once, and only if it is read.
#[derive(Default)]
pub(crate) struct Variables {
    pub names: Vec<String>,
    programs: Vec<Program>,
}

impl Variables {
    /// From names and their expressions. An error has the name as its path.
    pub fn compile(definitions: Vec<(String, String)>, inputs: &[&str]) -> Result<Self, ConfigError> {
        let (names, sources): (Vec<_>, Vec<_>) = definitions.into_iter().unzip();
        let mut programs = Vec::new();
        for (name, source) in names.iter().zip(&sources) {
            programs.push(Program::compile(source, inputs, &names).map_err(|cause| ConfigError::new(name, cause))?);
        }
        let variables = Self { names, programs };
        for (name, program) in variables.names.iter().zip(&variables.programs) {
            if program.reads(&format!("{VARIABLES}{name}"), &variables) {
                return Err(ConfigError::new(name, "it depends on itself"));
            }
        }
        Ok(variables)
    }

    /// The place of the one that expressions read as `name`.
    fn position(&self, name: &str) -> Option<usize> {
        let own = name.strip_prefix(VARIABLES)?;
        self.names.iter().position(|known| known == own)
    }

    fn reachable_from<'a>(&'a self, program: &'a Program) -> BTreeSet<&'a str> {
        let mut reached = BTreeSet::new();
        let mut pending: Vec<&String> = program.names.iter().collect();
        while let Some(name) = pending.pop() {
            if reached.insert(name.as_str())
                && let Some(index) = self.position(name)
            {
                pending.extend(&self.programs[index].names);
            }
        }
        reached
    }
}
