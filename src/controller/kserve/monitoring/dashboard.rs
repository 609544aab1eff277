//! The graphs that the Open Data Hub console shows for a service.

use serde_json::{Value, json};

/// A title and its PromQL.
type Query = (&'static str, String);

/// Writes queries about one service.
struct Scope {
    by_pod: String,
    /// How the runtime's own metrics name the service.
    own: String,
}

impl Scope {
    fn count(&self, metric: &str, also: &str) -> String {
        format!("round(sum(increase({metric}{{{}{also}}}[5m])))", self.own)
    }

    fn rate(&self, metric: &str, also: &str) -> String {
        format!("sum(rate({metric}{{{}{also}}}[1m]))", self.own)
    }

    fn mean(&self, metric: &str, also: &str) -> String {
        format!(
            "{} / {}",
            self.rate(&format!("{metric}_sum"), also),
            self.rate(&format!("{metric}_count"), also)
        )
    }

    fn outcomes(&self, successes: &str, failures: &str) -> Vec<Query> {
        vec![
            ("Successful", self.count(successes, "")),
            ("Failed", self.count(failures, "")),
        ]
    }

    fn share_of_limit(&self, metric: &str, resource: &str) -> Vec<Query> {
        let pods = &self.by_pod;
        vec![(
            "Used",
            format!(r#"sum({metric}{{{pods}}}) / sum(kube_pod_resource_limit{{{pods},resource="{resource}"}})"#),
        )]
    }
}

/// The request counts, the latencies and their unit, for a family of runtimes that we know.
fn traffic(family: &str, s: &Scope) -> Option<(Vec<Query>, Vec<Query>, &'static str)> {
    let latencies = |inference, whole| vec![("Inference", s.mean(inference, "")), ("End to end", whole)];
    Some(match family {
        "ovms" => (
            s.outcomes("ovms_requests_success", "ovms_requests_fail"),
            latencies("ovms_inference_time_us", s.mean("ovms_request_time_us", "")),
            "µs",
        ),
        "tgis" => (
            s.outcomes("tgi_request_success", "tgi_request_failure"),
            latencies("tgi_request_inference_duration", s.mean("tgi_request_duration", "")),
            "s",
        ),
        "vllm" => {
            let finished = |test| {
                s.count(
                    "vllm:request_success_total",
                    &format!(r#",finished_reason{test}"error|abort""#),
                )
            };
            let buckets = format!(
                "sum by (le) (rate(vllm:e2e_request_latency_seconds_bucket{{{}}}[1m]))",
                s.own
            );
            let median = ("End to end, median", format!("histogram_quantile(0.5, {buckets})"));
            (
                vec![("Successful", finished("!~")), ("Failed", finished("=~"))],
                vec![median],
                "s",
            )
        }
        "mlserver" => {
            // MLServer labels by its route, not by the model's name.
            let whole = s.mean(
                "rest_server_request_duration_seconds",
                r#",path="/v2/models/{model_name}/infer""#,
            );
            let counts = s.outcomes("model_infer_request_success_total", "model_infer_request_failure_total");
            (counts, latencies("model_infer_request_duration", whole), "s")
        }
        "autogluon" => (
            vec![("Successful", s.count("request_predict_seconds_count", ""))],
            latencies("request_predict_seconds", s.mean("request_preprocess_seconds", "")),
            "s",
        ),
        "nim" => (
            s.outcomes("request_success_total", "request_failure_total"),
            vec![("End to end", s.mean("e2e_request_latency_seconds", ""))],
            "s",
        ),
        _ => return None,
    })
}

fn graph(kind: &str, title: &str, queries: Vec<Query>) -> Value {
    let queries: Value = queries
        .into_iter()
        .map(|(title, query)| json!({"title": title, "query": query}))
        .collect();
    json!({"title": title, "type": kind, "queries": queries})
}

/// The dashboard as JSON, unless the family is unknown.
pub fn of(family: &str, namespace: &str, service: &str) -> Option<String> {
    // A JSON string is a PromQL string too.
    let matching =
        |label: &str, test: &str, value: &str| format!("namespace={},{label}{test}{}", json!(namespace), json!(value));
    let by_pod = matching("pod", "=~", &format!("{}-predictor-.*", service.replace('.', r"\.")));
    let own = match family {
        "ovms" => matching("name", "=", service),
        "vllm" => matching("model_name", "=", service),
        _ => by_pod.clone(),
    };
    let s = Scope { by_pod, own };
    let (counts, latencies, unit) = traffic(family, &s)?;
    let mut graphs = vec![
        graph("REQUEST_COUNT", "Requests in 5 minutes", counts.clone()),
        graph("MEAN_LATENCY", &format!("Latency ({unit})"), latencies),
        graph(
            "CPU_USAGE",
            "CPU (share of the limit)",
            s.share_of_limit("pod:container_cpu_usage:sum", "cpu"),
        ),
        graph(
            "MEMORY_USAGE",
            "Memory (share of the limit)",
            s.share_of_limit("container_memory_working_set_bytes", "memory"),
        ),
    ];
    if family == "nim" {
        let now = |title, metric: &str| (title, format!("{metric}{{{}}}", s.own));
        let rate = |title, metric| (title, s.rate(metric, ""));
        let cache = format!("sum_over_time(gpu_cache_usage_perc{{{}}}[24h])", s.own);
        let load = [
            ("Waiting", "num_requests_waiting"),
            ("Running", "num_requests_running"),
            ("Limit", "num_request_max"),
        ];
        graphs.extend([
            graph("KV_CACHE", "KV cache use (summed over 24 hours)", vec![("Used", cache)]),
            graph(
                "CURRENT_REQUESTS",
                "Requests now",
                load.map(|(title, metric)| now(title, metric)).into(),
            ),
            graph(
                "TOKENS_COUNT",
                "Tokens a second",
                vec![
                    rate("Prompt", "prompt_tokens_total"),
                    rate("Generated", "generation_tokens_total"),
                ],
            ),
            graph(
                "TIME_TO_FIRST_TOKEN",
                "Time to the first token (s a second)",
                vec![rate("Waited", "time_to_first_token_seconds_sum")],
            ),
            graph(
                "TIME_PER_OUTPUT_TOKEN",
                "Time for output tokens (s a second)",
                vec![rate("Spent", "time_per_output_token_seconds_sum")],
            ),
            graph("REQUEST_OUTCOMES", "Outcomes in 5 minutes", counts),
        ]);
    }
    Some(json!({"config": graphs}).to_string())
}
