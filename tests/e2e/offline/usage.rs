//! `admitd usage` over exported records.

use std::collections::BTreeMap;

use admitd_testkit::Output;
use admitd_testkit::objects::{With, past_usage};
use serde_json::{Value, json};

use crate::{admitd, assert_has, json};

const RECORDS: &str = "testdata/usage/records.yaml";

fn usage(arguments: &str) -> Output {
    let line = format!("usage --state {RECORDS} {arguments}");
    admitd(&line.split_whitespace().collect::<Vec<_>>(), "")
}

fn of(records: &[Value], arguments: &str) -> Output {
    let line = format!("usage --state - --month 2026-11 {arguments}");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": records});
    admitd(&line.split_whitespace().collect::<Vec<_>>(), list.to_string())
}

fn csv_rows(text: &str) -> Vec<BTreeMap<String, String>> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

/// Whole GPU-seconds, and the cost in millionths.
fn sum(rows: impl Iterator<Item = [f64; 2]>) -> [i64; 2] {
    rows.fold([0, 0], |[seconds, millionths], [hours, cost]| {
        [
            seconds + (hours * 3600.0).round() as i64,
            millionths + (cost * 1e6).round() as i64,
        ]
    })
}

#[test]
fn every_grouping_and_every_output_comes_to_the_same_sum() {
    let days = "--from 2026/11/2 --to 20261201";
    let figures = |row: &Value| ["gpuHours", "cost"].map(|field| row[field].as_f64().unwrap());
    let from_csv = |text: String, columns: [&str; 2]| {
        sum(csv_rows(&text)
            .iter()
            .map(|row| columns.map(|column| row[column].parse().unwrap())))
    };
    let total = figures(&json(&usage(&format!("{days} -o json")).ok())["total"]);
    let expected = sum([total].into_iter());
    assert_eq!(
        expected[0],
        2 * 691_200 + 172_800 + 691_200 + 100_001 + 2 * 86_400 + 7001
    );
    for by in [
        "namespace",
        "model",
        "day",
        "workload",
        "label:cost-center",
        "day,model,namespace",
    ] {
        let report = json(&usage(&format!("{days} --by {by} -o json")).ok());
        assert_eq!(
            sum(report["rows"].as_array().unwrap().iter().map(figures)),
            expected,
            "{by}"
        );
        let csv = usage(&format!("{days} --by {by} -o csv")).ok();
        assert_eq!(from_csv(csv, ["gpuHours", "cost"]), expected, "{by}");
        let text = usage(&format!("{days} --by {by}")).ok();
        let line = text.lines().find(|line| line.starts_with("total")).unwrap();
        assert_eq!(
            line.split_whitespace().collect::<Vec<_>>()[1..],
            total.map(|figure| format!("{figure:.2}"))
        );
    }
    let focus = usage(&format!("{days} -o focus")).ok();
    assert_eq!(from_csv(focus, ["PricingQuantity", "BilledCost"]), expected);
    let by_quota = json(&usage(&format!("{days} --by quota -o json")).ok());
    assert_eq!(figures(&by_quota["total"]), total);
    assert_eq!(
        by_quota["rows"][0].clone().with(json!({"quota": null})),
        by_quota["total"]
    );
}

#[test]
fn focus_has_its_mandatory_columns() {
    let rows = csv_rows(&usage("--month 2026-12 -o focus").ok());
    let cost = "566.4";
    let expected = json!({
        "BilledCost": cost, "EffectiveCost": cost, "ListCost": cost, "ContractedCost": cost,
        "BillingCurrency": "EUR", "BillingAccountId": "vision", "BillingAccountName": "vision",
        "BillingPeriodStart": "2026-12-01T00:00:00Z", "BillingPeriodEnd": "2027-01-01T00:00:00Z",
        "ChargePeriodStart": "2026-12-01T00:00:00Z", "ChargePeriodEnd": "2026-12-02T00:00:00Z",
        "ChargeCategory": "Usage", "ChargeClass": "",
        "ChargeDescription": "GPUs of the model h100, held by jobs.batch/pretrain",
        "PricingQuantity": "192", "PricingUnit": "GPU-Hours",
        "ProviderName": "admitd", "PublisherName": "admitd", "InvoiceIssuerName": "admitd",
        "ServiceCategory": "Compute", "ServiceName": "Kubernetes GPUs",
        "x_Model": "h100", "x_Workload": "jobs.batch/pretrain",
    });
    assert_eq!(json!(rows[0]), expected);
}

#[test]
fn a_name_never_becomes_a_formula() {
    for (name, cell) in [("=1+1", "'=1+1"), (r#"a,"b""#, r#"a,"b""#), (" @x\ny", "' @x\ny")] {
        let mut record = past_usage("2026-11", "team", 1, 60);
        record["spec"]["groups"][0]["workloads"][0]["model"] = name.into();
        let records = [record];
        assert_eq!(csv_rows(&of(&records, "--by model -o csv").ok())[0]["model"], cell);
        assert_eq!(csv_rows(&of(&records, "-o focus").ok())[0]["x_Model"], cell);
        assert_eq!(of(&records, "--by model").ok().lines().count(), 5);

        let config = json!({"policies": {"gpu-quota": {"models": {name: {"resource": "acme.io/gpu"}}}}});
        let refused = admitd(&["print", "policies", "--config", "-"], config.to_string());
        assert_has(&refused.stderr, &["must be fit for a label's value"]);
    }
}

#[test]
fn overlapping_backups_count_once() {
    let earlier = past_usage("2026-11", "team", 1, 1800).with_spec(json!({"through": "2026-11-20T00:00:00Z"}));
    let later = past_usage("2026-11", "team", 1, 3600);
    for records in [[earlier.clone(), later.clone()], [later.clone(), earlier]] {
        let report = of(&records, "-o json");
        assert_has(&report.stderr, &["two versions of the GPUUsage 2026-11.team"]);
        assert_eq!(json(&report.ok())["total"]["gpuHours"], 28.0);
    }
    assert_eq!(of(&[later.clone(), later], "-o json").stderr, "");
}

#[test]
fn a_mistake_gets_a_message_that_names_it() {
    for (arguments, message) in [
        ("--from 01/12/2026", "write a day like 2026-12-01"),
        ("--month December", "write a month like 2026-12"),
        ("--from 2026-12-02 --to 2026-12-01", "is after the last day"),
        ("--by team", "use namespace, quota, model"),
        ("--by model -o focus", "leave out --by"),
        ("--month 2026-11 --by label:owner", "no record has the label owner"),
        ("--month 2026-11 -o csv", "1 Pod of speech ended unseen"),
    ] {
        assert_has(&usage(arguments).stderr, &[message]);
    }
    for (seconds, message) in [
        ("1,x", "expected whole numbers"),
        (&["1"; 31].join(","), "than 2026-11 has days"),
    ] {
        let mut record = past_usage("2026-11", "team", 1, 60);
        record["spec"]["groups"][0]["workloads"][0]["gpuSeconds"] = seconds.into();
        assert_has(&of(&[record], "").stderr, &["stdin:1", message]);
    }
    for (config, settings, message) in [
        (
            json!({"policies": {"gpu-quota": {"workloads": ["deployments.apps"]}}}),
            json!({"enabled": true}),
            "Pods, which are not counted",
        ),
        (json!({}), json!({"currency": "€"}), "currency: expected three capitals"),
        (json!({}), json!({"retentionMonths": 0}), "retentionMonths: expected 2"),
        (json!({}), json!({"flushSeconds": 0}), "flushSeconds: expected 1"),
        (
            json!({}),
            json!({"labels": ["cost center"]}),
            "labels[0]: expected the key",
        ),
    ] {
        let config = config.with(json!({"reconcilers": {"gpu-usage": settings}}));
        assert_has(
            &admitd(&["print", "policies", "--config", "-"], config.to_string()).stderr,
            &[message],
        );
    }
}

#[test]
fn the_guide_shows_what_it_prints() {
    let guide = std::fs::read_to_string("docs/operations/chargeback.md").unwrap();
    let examples: Vec<&str> = guide.split("$ admitd usage ").skip(1).collect();
    assert_eq!(examples.len(), 2);
    for example in examples {
        let (arguments, rest) = example.split_once('\n').unwrap();
        let printed = usage(&arguments.replace("last", "2026-11")).ok();
        assert_eq!(printed, rest.split("```").next().unwrap());
    }
}

#[test]
fn each_currency_has_its_own_rows_and_total() {
    let record = |month: &str, currency: &str, price: u32| {
        let train =
            json!({"workload": "jobs.batch/train", "model": "h100", "hourlyCost": price, "gpuSeconds": "36000"});
        let spec = json!({
            "format": 1, "namespace": "team", "month": month, "through": format!("{month}-28T00:00:00Z"), "currency": currency, "groups": [{"workloads": [train]}],
        });
        json!({"apiVersion": "admitd.dev/v1alpha1", "kind": "GPUUsage", "metadata": {"name": format!("{month}.team")}, "spec": spec})
    };
    let records = format!(
        "{}\n---\n{}",
        record("2026-10", "USD", 3),
        record("2026-11", "JPY", 300)
    );
    let report = |format| {
        admitd(
            &[
                "usage",
                "--state",
                "-",
                "--from",
                "2026-10-01",
                "--to",
                "2026-11-30",
                "-o",
                format,
            ],
            &records,
        )
        .ok()
    };
    assert_eq!(
        report("csv"),
        "namespace,currency,gpuHours,cost\nteam,JPY,10,3000\nteam,USD,10,30\n"
    );
    let as_json = json(&report("json"));
    assert_eq!(as_json["total"], json!({"gpuHours": 20.0, "cost": null}));
    assert_eq!(as_json["totals"]["JPY"]["cost"], 3000.0);
    let text = report("text");
    let totals: Vec<Vec<&str>> = text
        .lines()
        .filter(|line| line.starts_with("total"))
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        totals,
        [["total", "JPY", "10.00", "3000.00"], ["total", "USD", "10.00", "30.00"]]
    );
}
