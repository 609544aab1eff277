use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

fn evaluate(source: &str, definitions: &[(&str, &str)]) -> Result<bool, String> {
    let inputs = ["object", AUTHORIZER];
    let definitions = definitions
        .iter()
        .map(|(name, source)| (name.to_string(), source.to_string()));
    let variables = Variables::compile(definitions.collect(), &inputs).map_err(|error| error.to_string())?;
    let program = Program::compile(source, &inputs, &variables.names)?;
    let object = Input::from(json!({"metadata": {"name": "probe"}, "data": {"memory": "2Gi", "replicas": "3"}}));
    let holds = Scope::new(vec![("object", &object)], &variables).holds(&program);
    holds.map_err(|failure| failure.cause)
}

/// `tests/e2e/offline/admission_policies.rs` holds the same file against a real API server.
#[test]
fn each_expression_has_its_result() {
    #[derive(Deserialize)]
    struct Expressions {
        hold: Vec<String>,
        fail: Vec<String>,
        newer: Vec<String>,
    }

    let all: Expressions = serde_saphyr::from_str(include_str!("expressions.yaml")).unwrap();
    for source in all.hold.iter().chain(&all.newer) {
        assert_eq!(evaluate(source, &[]), Ok(true), "{source}");
    }
    for source in &all.fail {
        let cause = evaluate(source, &[]).expect_err(source);
        assert!(
            !cause.starts_with("unknown") && !cause.starts_with("line"),
            "{source}: {cause}"
        );
    }
}

#[test]
fn mistakes_show_before_anything_runs() {
    for (source, cause) in [
        ("false && object.startswith('a')", r#"unknown function "startswith""#),
        ("sets.union([], []) == []", r#"unknown function "sets.union""#),
        ("math.abs(1) == 1", r#"unknown function "abs""#),
        (
            "variables.imgae == 1",
            r#"unknown variable "imgae"; did you mean "image"?"#,
        ),
        (
            "'a'.matches('(a')",
            r#""(a" is no regular expression that can be used: unclosed group"#,
        ),
        ("Pod{} == {}", r#"unknown type "Pod""#),
        ("[1].all(1, v, true)", "the first two arguments of all must be names"),
    ] {
        assert_eq!(evaluate(source, &[("image", "1")]), Err(cause.into()));
    }
    let circular = [("a", "variables.b"), ("b", "variables.a")];
    assert_eq!(evaluate("true", &circular), Err("a: it depends on itself".into()));
}

#[test]
fn deep_nesting_is_evaluated_or_refused() {
    let nested = |depth: usize| format!("{}true{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(evaluate(&nested(90), &[]), Ok(true));
    assert!(evaluate(&nested(5000), &[]).unwrap_err().contains("Recursion limit"));
}

#[test]
fn variables_are_lazy_and_the_authorizer_matters_only_if_it_decides() {
    let variables = [
        ("bad", "object.missing"),
        ("may", "authorizer.path('/x').check('get').allowed()"),
    ];
    assert_eq!(evaluate("variables.bad || variables.may || true", &variables), Ok(true));
    assert_eq!(
        evaluate("variables.bad", &variables),
        Err("no such key: missing".into())
    );
    let cause = evaluate("variables.bad || variables.may", &variables).unwrap_err();
    assert!(cause.contains("asks the authorizer"), "{cause}");
}

#[test]
fn a_variable_that_picks_a_part_has_its_value_or_its_failure() {
    let picking = |condition: &str| format!("{condition} ? object.data : object.metadata.none");
    let reads = "variables.part.memory == '2Gi'";
    assert_eq!(evaluate(reads, &[("part", &picking("1 < 2"))]), Ok(true));
    assert_eq!(
        evaluate(reads, &[("part", &picking("1 > 2"))]),
        Err("no such key: none".into())
    );
    assert_eq!(
        evaluate(reads, &[("part", &picking("object.other"))]),
        Err("no such key: other".into())
    );
    assert_eq!(evaluate("variables.part", &[("part", "has(object.data)")]), Ok(true));
}

#[test]
fn every_kind_of_loop_is_bounded() {
    for inner in [
        "all(b, true)",
        "map(b, b).size() > 0",
        "filter(b, true).size() > 0",
        "all(i, b, true)",
    ] {
        let source = format!("lists.range(2000).all(a, lists.range(2000).{inner}) || true");
        let cause = evaluate(&source, &[]).unwrap_err();
        assert!(cause.contains("cost limit"), "{inner}: {cause}");
        let rule = Program::compile(&source, &[], &[]).unwrap();
        let cause = Scope::new(Vec::new(), &Variables::default())
            .holds(&rule)
            .unwrap_err()
            .cause;
        assert!(cause.starts_with("its loops took over"), "{inner}: {cause}");
    }
}

#[test]
fn an_update_is_no_worse_if_what_is_read_stays_or_nears_its_bound() {
    let is_no_worse = |source: &str, old: Value, new: Value| {
        let variables = Variables::compile(
            vec![("all".into(), "object.c + object.?i.orValue([])".into())],
            &["object"],
        );
        let variables = variables.unwrap();
        let reads = Reads::of(
            &Program::compile(source, &["object"], &variables.names).unwrap(),
            &variables,
            true,
        );
        let [old, new] = [old, new].map(|object| {
            let mut sample = Sample::default();
            reads.sample("object", &object, &mut sample);
            sample
        });
        reads.is_no_worse(&old, &new)
    };
    for (source, old, passes, fails) in [
        ("object.n <= 2", 300, 5, 301),
        ("!(object.?n.orValue(1) > 2)", 3, 3, 300),
        ("object.n >= 1 && 2 >= object.n", 300, 5, 0),
        ("object.n <= 2 || (object.gold && object.n <= 1000)", 900, 800, 950),
        ("object.n * 8 <= 16", 5, 4, 6),
        ("object.n >= 5", 1, 2, 0),
        ("object.n % 2 == 0", 3, 3, 1),
    ] {
        let with = |n| json!({"n": n, "other": n + 1});
        assert!(is_no_worse(source, with(old), with(passes)), "{source}");
        assert!(!is_no_worse(source, with(old), with(fails)), "{source}");
    }
    let images = "variables.all.filter(c, c.name != 'x').map(c, c.image).all(i, i.startsWith('ours/'))";
    let memory = "variables.all.all(c, quantity(c.memory).compareTo(quantity('1Gi')) <= 0)";
    let old = || json!({"c": [{"name": "a", "image": "theirs/a", "memory": "4Gi", "args": ["1"]}], "l": {"a": "1"}});
    for (source, pointer, value, expected) in [
        (images, "/c/0/args", json!(["2"]), true),
        (images, "/c/0/image", json!("theirs/b"), false),
        (images, "/c", json!([old()["c"][0], old()["c"][0]]), false),
        (memory, "/c/0/memory", json!("2048Mi"), true),
        (memory, "/c/0/memory", json!("5Gi"), false),
        ("'team' in object.l", "/l", json!({"a": "2", "b": "1"}), true),
        ("object.l.all(k, k.startsWith('x'))", "/l", json!({"b": "1"}), false),
        ("object.l.all(k, v, v == '0')", "/l/a", json!("2"), false),
        ("size(object.l) < 1", "/l", json!({"a": "1", "b": "1"}), false),
    ] {
        let mut new = old();
        *new.pointer_mut(pointer).unwrap() = value;
        assert_eq!(is_no_worse(source, old(), new), expected, "{source} at {pointer}");
    }
}
