//! `admitd usage` over exported records.

use std::collections::BTreeMap;

use admitd_testkit::Output;
use admitd_testkit::objects::{With, cluster_quota, past_usage};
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
fn focus_has_its_columns_and_the_cost_centre() {
    let rows = csv_rows(&usage("--month 2026-12 -o focus").ok());
    let cost = "566.4";
    let expected = json!({
        "BilledCost": cost, "EffectiveCost": cost, "ListCost": cost, "ContractedCost": cost,
        "BillingCurrency": "EUR", "BillingAccountId": "vision", "BillingAccountName": "vision",
        "BillingPeriodStart": "2026-12-01T00:00:00Z", "BillingPeriodEnd": "2027-01-01T00:00:00Z",
        "ChargePeriodStart": "2026-12-01T00:00:00Z", "ChargePeriodEnd": "2026-12-02T00:00:00Z",
        "ChargeCategory": "Usage", "ChargeClass": "",
        "ChargeDescription": "GPUs of the model h100, held by jobs.batch/pretrain",
        "PricingQuantity": "192.0", "PricingUnit": "GPU-Hours",
        "ProviderName": "admitd", "PublisherName": "admitd", "InvoiceIssuerName": "admitd",
        "ServiceCategory": "Compute", "ServiceName": "Kubernetes GPUs",
        "x_Model": "h100", "x_Workload": "jobs.batch/pretrain", "x_Preemptible": "false", "x_Cluster": "", "x_UnpricedQuantity": "0.0",
        "ChargeFrequency": "Usage-Based", "ServiceSubcategory": "Containers", "InvoiceId": "",
        "ConsumedQuantity": "192.0", "ConsumedUnit": "GPU-Hours", "Tags": r#"{"cost-center":"cc-410"}"#,
        "ResourceId": "vision/jobs.batch/pretrain", "ResourceName": "pretrain", "ResourceType": "jobs.batch",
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
        assert_eq!(of(&records, "--by model").ok().lines().count(), 6);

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
        ("1,x", "expected numbers of up to six decimals"),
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

/// A record of 28 GPU-hours, whose only workload is changed by `patch`.
fn record_with(patch: Value) -> Value {
    let mut record = past_usage("2026-11", "team", 1, 3600);
    json_patch::merge(&mut record["spec"]["groups"][0]["workloads"][0], &patch);
    record
}

fn saved(folder: &tempfile::TempDir, name: &str, content: impl ToString) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, content.to_string()).unwrap();
    path.display().to_string()
}

#[test]
fn hours_without_a_price_are_shown_as_such_until_prices_are_given() {
    let records = [record_with(json!({"model": "NVIDIA-H200", "hourlyCost": 0}))];
    let text = of(&records, "").ok();
    let total = text.lines().find(|line| line.starts_with("total")).unwrap();
    assert_eq!(
        total.split_whitespace().collect::<Vec<_>>(),
        ["total", "28.00", "-", "28.00"]
    );
    assert_has(&text, &["Unpriced: 28.00 GPU-hours have no price (NVIDIA-H200)"]);
    assert_eq!(json(&of(&records, "-o json").ok())["rows"][0]["unpricedGpuHours"], 28.0);
    for (format, column) in [("csv", "unpricedGpuHours"), ("focus", "x_UnpricedQuantity")] {
        let report = of(&records, &format!("-o {format}"));
        assert_has(&report.stderr, &["have no price"]);
        let hours = csv_rows(&report.ok())
            .into_iter()
            .map(|row| row[column].parse::<f64>().unwrap());
        assert_eq!(hours.sum::<f64>(), 28.0);
    }

    let folder = tempfile::tempdir().unwrap();
    let priced_by = |models: Value| {
        let config =
            json!({"policies": {"gpu-quota": {"models": models}}, "reconcilers": {"gpu-usage": {"currency": "EUR"}}});
        of(
            &records,
            &format!("--by model -o json --prices {}", saved(&folder, "config.yaml", config)),
        )
    };
    let h200 = |price: u32| json!({"nodeLabels": {"nvidia.com/gpu.product": "NVIDIA-H200"}, "hourlyCost": price});
    let slice = h200(1).with(json!({"resource": "nvidia.com/mig-1g.18gb"}));
    let report = json(&priced_by(json!({"a-slice": slice, "h200": h200(4)})).ok());
    assert_eq!(
        report["rows"],
        json!([{"model": "h200", "gpuHours": 28.0, "cost": 112.0}])
    );
    assert_eq!(report["currency"], "EUR");
    let ambiguous = json(&priced_by(json!({"h200": h200(4), "spot": h200(2)})).ok());
    assert_eq!(ambiguous["total"]["unpricedGpuHours"], 28.0);
    assert_has(&priced_by(json!({})).stderr, &["has no price; give the models"]);
}

#[test]
fn exports_of_two_clusters_add_up_or_are_refused_but_never_give_one_clusters_total() {
    let folder = tempfile::tempdir().unwrap();
    let export = |uid: &str, spec: Value| {
        let record = record_with(json!({})).with(json!({"metadata": {"uid": uid}, "spec": spec}));
        saved(&folder, &format!("month={uid}.json"), record)
    };
    let report = |arguments: String| {
        let line = format!("usage --month 2026-11 --by cluster -o csv {arguments}");
        admitd(&line.split_whitespace().collect::<Vec<_>>(), "")
    };
    let [one, other] = ["1", "2"].map(|uid| export(uid, json!({})));
    let refused = report(format!("--state {one} --state {other}"));
    assert_eq!((refused.code, refused.stdout.as_str()), (Some(2), ""));
    assert_has(&refused.stderr, &["GPUUsage 2026-11.team", "NAME=PATH"]);
    assert_eq!(
        report(format!("--state eu={one} --state us={other}")).ok(),
        "cluster,gpuHours,cost\neu,28,82.6\nus,28,82.6\n"
    );

    assert_has(
        &report(format!("--state eu={one} --state us={one}")).stderr,
        &["NAME=PATH"],
    );
    let empty = saved(&folder, "failed.json", "");
    assert_has(
        &report(format!("--state {one} --state {empty}")).stderr,
        &["error", "failed.json: the file is empty"],
    );
    let other_case = saved(
        &folder,
        "case.json",
        record_with(json!({})).with(json!({"kind": "GpuUsage"})),
    );
    assert_has(
        &report(format!("--state {other_case}")).stderr,
        &[r#"did you mean "GPUUsage""#],
    );

    let of_cluster = |uid: &str| json!({"format": 2, "cluster": "prod", "clusterUid": uid});
    let [first, restored, namesake] =
        [("3", "a"), ("4", "a"), ("5", "b")].map(|(uid, cluster)| export(uid, of_cluster(cluster)));
    assert_has(
        &report(format!("--state {first} --state {restored}")).ok(),
        &["prod,28,"],
    );
    assert_has(
        &report(format!("--state {first} --state {namesake}")).ok(),
        &["prod,56,"],
    );
}

#[test]
fn the_open_month_has_a_forecast_and_says_how_stale_it_is() {
    let now = jiff::Timestamp::now();
    let month = admitd_quota::api::month::Month::at(now);
    let through = month.start() - jiff::SignedDuration::from_hours(2);
    let running = json!({"format": 2, "month": month, "through": through, "running": {"abc": 0}});
    let record = record_with(json!({"hourlyCost": 2, "gpus": 0.5, "gpuSeconds": "3600"})).with_spec(running);
    let spent = json!({"month": month, "runsOutOn": month.first_day()});
    let quota = cluster_quota("unit", json!({"namespaces": ["team"]})).with(json!({"status": {"spent": spent}}));
    let report = |format| admitd(&["usage", "--state", "-", "-o", format], format!("{record}{quota}"));

    let hours = 1.0 + 0.5 * 24.0 * f64::from(month.first_day().days_in_month());
    let as_json = json(&report("json").ok());
    assert_eq!(
        as_json["forecasts"],
        json!({"USD": {"gpuHours": hours, "cost": 2.0 * hours}})
    );
    assert_eq!(
        as_json["budgets"],
        json!([{"quota": "unit", "runsOutOn": month.first_day()}])
    );
    assert_eq!(as_json["through"], json!(through));
    assert_has(
        &report("csv").stderr,
        &[&format!("the records are stale: they run through {through}")],
    );
    assert_has(
        &report("text").ok(),
        &[
            &format!("Forecast: {hours:.2} GPU-hours"),
            "the budget of unit runs out on",
        ],
    );
}

#[test]
fn a_meter_that_stopped_in_an_earlier_month_is_no_month_without_use() {
    let stopped = json!({"format": 2, "namespace": "", "through": "2026-10-20T00:00:00Z", "groups": []});
    let report = of(&[past_usage("2026-10", "meter", 0, 0).with_spec(stopped)], "-o json");
    assert_has(&report.stderr, &["stale: they run through 2026-10-20T00:00:00Z"]);
    assert_eq!(json(&report.ok())["through"], "2026-10-20T00:00:00Z");
}

#[test]
fn a_large_export_is_read_piece_by_piece_to_the_same_total() {
    let padding = json!({"metadata": {"annotations": {"note": "x".repeat(100_000)}}});
    let record = |index| past_usage("2026-11", &format!("team-{index}"), 1, 3600).with(padding.clone());
    let records: Vec<Value> = (0..90).map(record).collect();
    let list = |items: &[Value]| json!({"apiVersion": "v1", "items": items, "kind": "List"});
    let as_yaml = |value: &Value| serde_saphyr::to_string(value).unwrap();
    let report = |text: &str| admitd(&["usage", "--state", "-", "--month", "2026-11", "-o", "json"], text);
    for text in [
        format!("{:#}\n{:#}\n", list(&records[..1]), list(&records[1..])),
        format!("\u{feff}{}---\n{}", as_yaml(&list(&records[1..])), as_yaml(&records[0])).replace('\n', "\r\n"),
    ] {
        assert_eq!(json(&report(&text).ok())["total"]["gpuHours"], 90.0 * 28.0);
    }
    let whole = format!("{:#}", list(&records));
    assert_has(
        &report(&whole[..whole.len() - 5000]).stderr,
        &["stdin:", "broken JSON: EOF"],
    );
}
