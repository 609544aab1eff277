//! What is done to an expression between parsing and running it. No expression can spell a name with `@`.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, ListExpr, LiteralValue, MapEntryExpr, MapExpr,
    StructFieldExpr, operators,
};

use super::VARIABLES;
use super::library::{self, ENV};

/// Reading it counts a turn of a loop. It is false once the budget has run out.
pub(super) const TURN: &str = "@turn";
/// An index or a key, and its value.
const ENTRY: &str = "@entry";

/// What an expression needs from outside.
#[derive(Default)]
pub(super) struct Used {
    /// Those that no loop binds.
    pub names: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    /// The regular expressions that are written out.
    pub patterns: BTreeSet<String>,
    /// The types that it builds values of, such as `Object.spec`. Such a value is a map here.
    pub types: BTreeSet<String>,
}

pub(super) fn rewrite(tree: &mut IdedExpr) -> Result<Used, String> {
    let mut walk = Walk::default();
    walk.visit(tree)?;
    Ok(walk.used)
}

#[derive(Default)]
struct Walk {
    /// The variables of the loops around the current node.
    bound: Vec<String>,
    used: Used,
}

impl Walk {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        self.name_variable(node);
        if let Expr::Call(call) = &mut node.expr
            && let Some(expanded) = expand_two_variables(call)?
        {
            *node = expanded;
        }
        match &mut node.expr {
            Expr::Ident(name) if !self.bound.contains(name) => drop(self.used.names.insert(name.clone())),
            Expr::Call(call) => self.name_function(call),
            Expr::Comprehension(comprehension) => return self.visit_loop(comprehension),
            Expr::Struct(message) => {
                self.used.types.insert(std::mem::take(&mut message.type_name));
                let entries = message.entries.drain(..).map(as_map_entry).collect();
                node.expr = Expr::Map(MapExpr { entries });
            }
            _ => {}
        }
        children(node).into_iter().try_for_each(|child| self.visit(child))
    }

    fn free_name<'a>(&self, node: &'a IdedExpr) -> Option<&'a str> {
        match &node.expr {
            Expr::Ident(name) if !self.bound.contains(name) => Some(name),
            _ => None,
        }
    }

    /// Makes `variables.x` one name, so that only the variables that are read get evaluated.
    fn name_variable(&self, node: &mut IdedExpr) {
        let is_variables = |operand| self.free_name(operand) == VARIABLES.strip_suffix('.');
        let variable = |field: &str| ident(&format!("{VARIABLES}{field}"));
        match &node.expr {
            Expr::Select(select) if is_variables(&select.operand) && select.test => *node = boolean(true),
            Expr::Select(select) if is_variables(&select.operand) => *node = variable(&select.field),
            Expr::Call(CallExpr { func_name, args, .. }) => {
                if let [operand, field] = &args[..]
                    && is_variables(operand)
                    && let Expr::Literal(LiteralValue::String(field)) = &field.expr
                {
                    match func_name.as_str() {
                        operators::INDEX => *node = variable(field.inner()),
                        operators::OPT_SELECT => *node = call("optional.of", vec![variable(field.inner())]),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// Makes `sets.contains` one name, and picks our function where the crate's differs from Kubernetes'.
    fn name_function(&mut self, call: &mut CallExpr) {
        let qualifier = call.target.as_deref().and_then(|target| self.free_name(target));
        if let Some(qualifier) = qualifier.filter(|name| library::QUALIFIERS.contains(name)) {
            call.func_name = format!("{qualifier}.{}", call.func_name);
            call.target = None;
        }
        if library::REPLACED.contains(&call.func_name.as_str()) {
            call.func_name.insert(0, '@');
            call.args.splice(..0, call.target.take().map(|target| *target));
        }
        let pattern = match call.func_name.as_str() {
            "@matches" => call.args.get(1),
            "find" | "findAll" => call.args.first(),
            _ => None,
        };
        if let Some(Expr::Literal(LiteralValue::String(pattern))) = pattern.map(|pattern| &pattern.expr) {
            self.used.patterns.insert(pattern.inner().into());
        }
        convert_operand_as_go_does(call);
        if call.func_name.starts_with(char::is_alphabetic) {
            self.used.functions.insert(call.func_name.clone());
        }
    }

    fn visit_loop(&mut self, comprehension: &mut ComprehensionExpr) -> Result<(), String> {
        self.visit(&mut comprehension.iter_range)?;
        self.visit(&mut comprehension.accu_init)?;
        let outer = self.bound.len();
        self.bound.push(comprehension.iter_var.clone());
        self.bound.push(comprehension.accu_var.clone());
        self.visit(&mut comprehension.loop_step)?;
        self.visit(&mut comprehension.result)?;
        self.bound.truncate(outer);
        count_turns(comprehension);
        Ok(())
    }
}

fn as_map_entry(IdedEntryExpr { id, expr }: IdedEntryExpr) -> IdedEntryExpr {
    let expr = match expr {
        EntryExpr::StructField(StructFieldExpr { field, value, optional }) => {
            let key = literal(LiteralValue::String(field.into()));
            EntryExpr::MapEntry(MapEntryExpr { key, value, optional })
        }
        entry => entry,
    };
    IdedEntryExpr { id, expr }
}

/// Go reads the hour of a timestamp in UTC unless a zone is given, and prints timestamps and doubles in its own way.
fn convert_operand_as_go_does(own: &mut CallExpr) {
    let (operand, conversion) = match (own.func_name.as_str(), own.target.as_deref_mut(), &mut own.args[..]) {
        ("string", None, [operand]) => (operand, library::AS_GO_PRINTS),
        (getter, Some(target), []) if library::TIME_GETTERS.split(' ').any(|name| name == getter) => {
            (target, library::IN_UTC)
        }
        _ => return,
    };
    *operand = call(conversion, vec![std::mem::take(operand)]);
}

fn count_turns(comprehension: &mut ComprehensionExpr) {
    let and_turn = |condition: &mut IdedExpr| {
        *condition = call(operators::LOGICAL_AND, vec![ident(TURN), std::mem::take(condition)]);
    };
    if !matches!(comprehension.accu_init.expr, Expr::List(_)) {
        return and_turn(&mut comprehension.loop_cond);
    }
    // The crate builds a list in place only while the loop has no condition of its own.
    match &mut comprehension.loop_step.expr {
        Expr::Call(step) if step.func_name == operators::CONDITIONAL => and_turn(&mut step.args[0]),
        _ => {
            let step = std::mem::take(&mut comprehension.loop_step);
            let unchanged = ident(&comprehension.accu_var);
            comprehension.loop_step = call(operators::CONDITIONAL, vec![ident(TURN), step, unchanged]);
        }
    }
}

/// A macro with two variables is one with a single variable, over the entries of its range.
fn expand_two_variables(macro_call: &mut CallExpr) -> Result<Option<IdedExpr>, String> {
    let (template, merges) = match (macro_call.func_name.as_str(), macro_call.args.len()) {
        ("all", 3) => ("range.all(entry, body)", false),
        ("exists", 3) => ("range.exists(entry, body)", false),
        ("existsOne" | "exists_one", 3) => ("range.exists_one(entry, body)", false),
        ("transformList", 3 | 4) => ("range.map(entry, filter, body)", false),
        ("transformMap", 3 | 4) => ("range.map(entry, filter, {key: body})", true),
        ("transformMapEntry", 3 | 4) => ("range.map(entry, filter, body)", true),
        _ => return Ok(None),
    };
    let Some(range) = macro_call.target.take() else {
        return Ok(None);
    };
    let (key, value, filter, body) = match &macro_call.args[..] {
        [key, value, filter, body] => (key, value, filter.clone(), body),
        [key, value, body] => (key, value, boolean(true), body),
        _ => return Ok(None),
    };
    let (Expr::Ident(key), Expr::Ident(value)) = (&key.expr, &value.expr) else {
        return Err(format!(
            "the first two arguments of {} must be names",
            macro_call.func_name
        ));
    };
    let part = |index: i64| {
        call(
            operators::INDEX,
            vec![ident(ENTRY), literal(LiteralValue::Int(index.into()))],
        )
    };
    let with_both = |inner| bind(key, part(0), bind(value, part(1), inner));
    let parts = [
        ("range", call(library::ENTRIES, vec![*range])),
        ("key", part(0)),
        ("filter", with_both(filter)),
        ("body", with_both(body.clone())),
    ];
    let template = ENV.compile(template).map_err(|error| error.to_string())?;
    let mut expanded = template.expression().clone();
    if let Expr::Comprehension(comprehension) = &mut expanded.expr {
        comprehension.iter_var = ENTRY.into();
    }
    substitute(&mut expanded, &parts);
    Ok(Some(if merges {
        call(library::MERGE, vec![expanded])
    } else {
        expanded
    }))
}

fn substitute(node: &mut IdedExpr, parts: &[(&str, IdedExpr)]) {
    let is_named = |(name, _): &&(&str, IdedExpr)| matches!(&node.expr, Expr::Ident(own) if own == name);
    match parts.iter().find(is_named) {
        Some((_, part)) => *node = part.clone(),
        None => children(node).into_iter().for_each(|child| substitute(child, parts)),
    }
}

pub(super) fn children(node: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut node.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let parts = map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            parts.collect()
        }
        Expr::Comprehension(own) => vec![
            &mut own.iter_range,
            &mut own.accu_init,
            &mut own.loop_step,
            &mut own.result,
        ],
        _ => Vec::new(),
    }
}

/// `inner`, in which `name` is `value`: a loop that takes no turn.
fn bind(name: &str, value: IdedExpr, inner: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::new(Vec::new()))),
        iter_var: "@unused".into(),
        iter_var2: None,
        accu_var: name.into(),
        accu_init: value,
        loop_cond: boolean(false),
        loop_step: ident(name),
        result: inner,
    })))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn ident(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}

pub(super) fn literal(value: LiteralValue) -> IdedExpr {
    node(Expr::Literal(value))
}

fn boolean(value: bool) -> IdedExpr {
    literal(LiteralValue::Boolean(value.into()))
}

pub(super) fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    }))
}
