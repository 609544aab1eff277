//! Which fields an expression reads, and which numbers among them it holds to a bound.
//!
//! This is worked out from the expression alone, by following fields through its loops and variables. Where
//! that cannot be done, a whole value counts as read: it may take an update for a change, but never misses one.

mod sample;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

pub(crate) use self::sample::Sample;
use super::library::AS_GO_PRINTS;
use super::{Program, Variables};

/// Variables that read each other could make the walk take for ever.
const MAX_STEPS: usize = 20_000;
/// Their result stands for their operands, and a larger operand makes it no smaller.
const TRANSPARENT: [&str; 11] = [
    AS_GO_PRINTS,
    "asApproximateFloat",
    "asInteger",
    "double",
    "dyn",
    "int",
    "or",
    "orValue",
    "quantity",
    "string",
    "value",
];

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    /// Each item of a list, or value of a map.
    Each,
}

/// What is read of a field.
#[derive(Clone, Debug, PartialEq)]
enum Aspect {
    Value,
    Presence,
    Size,
    /// Whether it has this key or item.
    Has(String),
}

#[derive(Clone, Debug, PartialEq)]
struct Field {
    /// The first step is the name of an input.
    path: Vec<Step>,
    aspect: Aspect,
}

#[derive(Clone, Copy, Debug)]
struct Bound {
    is_upper: bool,
    /// `None` unless it is a constant.
    value: Option<f64>,
}

/// The fields that an expression reads, each with its bounds.
#[derive(Debug, Default)]
pub(crate) struct Reads(Vec<(Field, Vec<Bound>)>);

/// What is known of the result of a part of an expression.
#[derive(Clone, Default)]
struct Flow {
    /// It may be any of these, which count as read only once something looks at it.
    fields: Vec<Field>,
    /// It may be a list of any of these.
    items: Vec<Field>,
    constant: Option<f64>,
    /// Whether it is a sum or a product, so that a constant that bounds it is not the bound of its fields.
    is_computed: bool,
}

impl Flow {
    fn or(mut self, other: Self) -> Self {
        self.fields.extend(other.fields);
        self.items.extend(other.items);
        self.fields.dedup();
        self.items.dedup();
        Self {
            constant: None,
            is_computed: self.is_computed || other.is_computed,
            ..self
        }
    }

    fn below(mut self, step: Step) -> Self {
        for field in &mut self.fields {
            field.path.push(step.clone());
        }
        self.fields.append(&mut self.items);
        self
    }

    fn seen_as(mut self, aspect: Aspect) -> Self {
        for field in self.fields.iter_mut().filter(|field| field.aspect == Aspect::Value) {
            field.aspect = aspect.clone();
        }
        self
    }
}

impl Reads {
    /// `wanted` is the result with which a request passes.
    pub fn of(program: &Program, variables: &Variables, wanted: bool) -> Self {
        let mut walk = Walk {
            variables,
            bound: Vec::new(),
            reads: Self::default(),
            steps: 0,
        };
        walk.consume(&program.tree, Some(wanted));
        if walk.steps > MAX_STEPS {
            for input in variables.reachable_from(program) {
                walk.note(whole(input));
            }
        }
        walk.reads
    }

    /// Whether a change of the field at `path` could change the result.
    pub fn touches(&self, path: &[&str]) -> bool {
        self.0
            .iter()
            .any(|(field, _)| field.follows(path) && (field.aspect == Aspect::Value || field.path.len() >= path.len()))
    }

    /// Whether all that it reads of `input` lies on the way to one of `paths`, or is one.
    pub fn stays_within(&self, input: &str, paths: &[&[&str]]) -> bool {
        let is_within = |field: &Field, path: &[&str]| {
            let is_on_the_way = field.aspect == Aspect::Presence && field.path.len() < path.len();
            field.follows(path)
                && !field.path.contains(&Step::Each)
                && (field.path.len() == path.len() || is_on_the_way)
        };
        let mut of_input = self.0.iter().filter(|(field, _)| field.follows(&[input]));
        of_input.all(|(field, _)| paths.iter().any(|path| is_within(field, path)))
    }
}

impl Field {
    /// Whether the two paths agree as far as both go.
    fn follows(&self, path: &[&str]) -> bool {
        let agrees = |(step, key): (&Step, &&str)| matches!(step, Step::Key(own) if own == key) || *step == Step::Each;
        self.path.iter().zip(path).all(agrees)
    }
}

fn whole(input: &str) -> Flow {
    let field = Field {
        path: vec![Step::Key(input.into())],
        aspect: Aspect::Value,
    };
    Flow {
        fields: vec![field],
        ..Flow::default()
    }
}

fn text_of(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

struct Walk<'a> {
    variables: &'a Variables,
    /// The variables of the loops around the current node.
    bound: Vec<(&'a str, Flow)>,
    reads: Reads,
    steps: usize,
}

impl<'a> Walk<'a> {
    fn note(&mut self, flow: Flow) {
        self.note_bounded(flow, None);
    }

    fn note_bounded(&mut self, flow: Flow, bound: Option<Bound>) {
        for field in flow.fields.into_iter().chain(flow.items) {
            match self.reads.0.iter_mut().find(|(known, _)| *known == field) {
                Some((_, bounds)) => bounds.extend(bound),
                None => self.reads.0.push((field, bound.into_iter().collect())),
            }
        }
    }

    fn consume(&mut self, node: &'a IdedExpr, wanted: Option<bool>) -> Flow {
        let flow = self.visit(node, wanted);
        self.note(flow);
        Flow::default()
    }

    /// `wanted` is the result of `node` that would help the whole expression to be true, if that is known.
    fn visit(&mut self, node: &'a IdedExpr, wanted: Option<bool>) -> Flow {
        self.steps += 1;
        let constant = |constant| Flow {
            constant,
            ..Flow::default()
        };
        match &node.expr {
            _ if self.steps > MAX_STEPS => Flow::default(),
            Expr::Ident(name) => self.name(name, wanted),
            Expr::Literal(LiteralValue::Int(number)) => constant(Some(*number.inner() as f64)),
            Expr::Literal(LiteralValue::Double(number)) => constant(Some(*number.inner())),
            Expr::Literal(LiteralValue::String(text)) => constant(sample::number_in(text.inner())),
            Expr::Select(select) => {
                let field = self.visit(&select.operand, None).below(Step::Key(select.field.clone()));
                if select.test {
                    field.seen_as(Aspect::Presence)
                } else {
                    field
                }
            }
            Expr::List(list) => {
                let mut flow = Flow::default();
                for element in &list.elements {
                    let Flow { fields, items, .. } = self.visit(element, None);
                    flow.items.extend(fields);
                    self.note(Flow {
                        items,
                        ..Flow::default()
                    });
                }
                flow
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.consume(&entry.key, None);
                        self.consume(&entry.value, None);
                    }
                }
                Flow::default()
            }
            Expr::Comprehension(comprehension) => self.visit_loop(comprehension, wanted),
            Expr::Call(call) => self.visit_call(call, wanted),
            _ => Flow::default(),
        }
    }

    fn name(&mut self, name: &str, wanted: Option<bool>) -> Flow {
        if let Some((_, flow)) = self.bound.iter().rfind(|(own, _)| *own == name) {
            return flow.clone();
        }
        let Some(index) = self.variables.position(name) else {
            return whole(name);
        };
        let outer = std::mem::take(&mut self.bound);
        let flow = self.visit(&self.variables.programs[index].tree, wanted);
        self.bound = outer;
        flow
    }

    fn visit_loop(&mut self, comprehension: &'a ComprehensionExpr, wanted: Option<bool>) -> Flow {
        let range = self.visit(&comprehension.iter_range, None);
        let fields = Flow {
            items: Vec::new(),
            ..range.clone()
        };
        self.note(fields.below(Step::Each).seen_as(Aspect::Presence));
        let start = self.visit(&comprehension.accu_init, None);
        let outer = self.bound.len();
        self.bound.push((&comprehension.iter_var, range.below(Step::Each)));
        self.bound.push((&comprehension.accu_var, start.clone()));
        let step = self.visit(&comprehension.loop_step, wanted);
        self.bound.push((&comprehension.accu_var, start.or(step)));
        let result = self.visit(&comprehension.result, wanted);
        self.bound.truncate(outer);
        result
    }

    fn visit_call(&mut self, call: &'a CallExpr, wanted: Option<bool>) -> Flow {
        let operands: Vec<&IdedExpr> = call.target.as_deref().into_iter().chain(&call.args).collect();
        match (call.func_name.as_str(), &operands[..]) {
            (operators::LOGICAL_NOT, [operand]) => self.consume(operand, wanted.map(|wanted| !wanted)),
            (operators::LOGICAL_AND | operators::LOGICAL_OR, [left, right]) => {
                self.consume(left, wanted);
                self.consume(right, wanted)
            }
            (operators::CONDITIONAL, [condition, one, other]) => {
                self.consume(condition, None);
                self.visit(one, wanted).or(self.visit(other, wanted))
            }
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [operand, key]) => {
                self.consume(key, None);
                let step = text_of(key).map_or(Step::Each, |key| Step::Key(key.into()));
                self.visit(operand, None).below(step)
            }
            (operators::IN, [item, container]) if text_of(item).is_some() => {
                let item = text_of(item).unwrap_or_default();
                self.visit(container, None).seen_as(Aspect::Has(item.into()))
            }
            (operators::LESS | operators::LESS_EQUALS | "isLessThan", [small, large]) => {
                self.compare(small, large, wanted)
            }
            (operators::GREATER | operators::GREATER_EQUALS | "isGreaterThan", [large, small]) => {
                self.compare(small, large, wanted)
            }
            ("size", [operand]) => Flow {
                items: Vec::new(),
                ..self.visit(operand, None)
            }
            .seen_as(Aspect::Size),
            ("hasValue", [operand]) => self.visit(operand, None).seen_as(Aspect::Presence),
            ("max" | "min" | "sum", [list]) => Flow {
                is_computed: true,
                ..self.visit(list, None).below(Step::Each)
            },
            (operators::ADD | operators::MULTIPLY | "add", [left, right]) => Flow {
                is_computed: true,
                ..self.visit(left, None).or(self.visit(right, None))
            },
            (name, [operand]) if TRANSPARENT.contains(&name) => self.visit(operand, wanted),
            (name, [operand, fallback]) if TRANSPARENT.contains(&name) => {
                self.visit(operand, wanted).or(self.visit(fallback, wanted))
            }
            _ => {
                for operand in operands {
                    self.consume(operand, None);
                }
                Flow::default()
            }
        }
    }

    fn compare(&mut self, small: &'a IdedExpr, large: &'a IdedExpr, wanted: Option<bool>) -> Flow {
        // `a.compareTo(b) <= 0` says `a <= b`.
        let compared = |node: &'a IdedExpr| match &node.expr {
            Expr::Call(call) if call.func_name == "compareTo" => call.target.as_deref().zip(call.args.first()),
            _ => None,
        };
        let flipped = compared(large).map(|(large, small)| (small, large));
        let (small, large) = compared(small).or(flipped).unwrap_or((small, large));
        let [small, large] = [small, large].map(|side| self.visit(side, None));
        let bound = |own: &Flow, other: &Flow, is_upper| {
            wanted.map(|wanted| Bound {
                is_upper: is_upper == wanted,
                value: other.constant.filter(|_| !own.is_computed),
            })
        };
        let bounds = [bound(&small, &large, true), bound(&large, &small, false)];
        for (side, bound) in [small, large].into_iter().zip(bounds) {
            self.note_bounded(side, bound);
        }
        Flow::default()
    }
}
