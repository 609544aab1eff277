//! The graphs that the Open Data Hub console shows for a service.

use serde_json::{Value, json};

struct Query {
    title: &'static str,
    promql: String,
}

fn query(title: &'static str, promql: String) -> Query {
    Query { title, promql }
}

/// The label matchers that select one service's series.
struct Matchers {
    /// In the cluster's metrics.
    pods: String,
    /// In the runtime's own metrics.
    model: String,
}

impl Matchers {
    fn new(family: &str, namespace: &str, service: &str) -> Self {
        let pod_names = format!("{}-predictor-.*", service.replace('.', r"\."));
        // A JSON string is a PromQL string too.
        let namespace = json!(namespace);
        let service = json!(service);
        let pods = format!("namespace={namespace},pod=~{}", json!(pod_names));
        let model = match family {
            "ovms" => format!("namespace={namespace},name={service}"),
            "vllm" => format!("namespace={namespace},model_name={service}"),
            _ => pods.clone(),
        };
        Self { pods, model }
    }

    /// With one more matcher for the runtime's metrics.
    fn and(&self, matcher: &str) -> Self {
        Self {
            pods: self.pods.clone(),
            model: format!("{},{matcher}", self.model),
        }
    }

    fn series(&self, metric: &str) -> String {
        format!("{metric}{{{}}}", self.model)
    }

    fn count(&self, metric: &str) -> String {
        format!("round(sum(increase({}[5m])))", self.series(metric))
    }

    fn rate(&self, metric: &str) -> String {
        format!("sum(rate({}[1m]))", self.series(metric))
    }

    fn mean(&self, metric: &str) -> String {
        let sum = self.rate(&format!("{metric}_sum"));
        let count = self.rate(&format!("{metric}_count"));
        format!("{sum} / {count}")
    }

    fn median(&self, metric: &str) -> String {
        let buckets = self.series(&format!("{metric}_bucket"));
        format!("histogram_quantile(0.5, sum by (le) (rate({buckets}[1m])))")
    }

    fn share_of_limit(&self, metric: &str, resource: &str) -> String {
        let pods = &self.pods;
        format!(r#"sum({metric}{{{pods}}}) / sum(kube_pod_resource_limit{{{pods},resource="{resource}"}})"#)
    }
}

/// The queries that differ between families of runtimes.
struct Traffic {
    counts: Vec<Query>,
    latencies: Vec<Query>,
    latency_unit: &'static str,
}

fn traffic(family: &str, service: &Matchers) -> Option<Traffic> {
    let traffic = match family {
        "ovms" => Traffic {
            counts: vec![
                query("Successful", service.count("ovms_requests_success")),
                query("Failed", service.count("ovms_requests_fail")),
            ],
            latencies: vec![
                query("Inference", service.mean("ovms_inference_time_us")),
                query("End to end", service.mean("ovms_request_time_us")),
            ],
            latency_unit: "µs",
        },
        "tgis" => Traffic {
            counts: vec![
                query("Successful", service.count("tgi_request_success")),
                query("Failed", service.count("tgi_request_failure")),
            ],
            latencies: vec![
                query("Inference", service.mean("tgi_request_inference_duration")),
                query("End to end", service.mean("tgi_request_duration")),
            ],
            latency_unit: "s",
        },
        "vllm" => {
            let successful = service.and(r#"finished_reason!~"error|abort""#);
            let failed = service.and(r#"finished_reason=~"error|abort""#);
            let median = service.median("vllm:e2e_request_latency_seconds");
            Traffic {
                counts: vec![
                    query("Successful", successful.count("vllm:request_success_total")),
                    query("Failed", failed.count("vllm:request_success_total")),
                ],
                latencies: vec![query("End to end, median", median)],
                latency_unit: "s",
            }
        }
        "mlserver" => {
            // MLServer labels by its route, not by the model's name.
            let route = service.and(r#"path="/v2/models/{model_name}/infer""#);
            Traffic {
                counts: vec![
                    query("Successful", service.count("model_infer_request_success_total")),
                    query("Failed", service.count("model_infer_request_failure_total")),
                ],
                latencies: vec![
                    query("Inference", service.mean("model_infer_request_duration")),
                    query("End to end", route.mean("rest_server_request_duration_seconds")),
                ],
                latency_unit: "s",
            }
        }
        "autogluon" => Traffic {
            counts: vec![query("Successful", service.count("request_predict_seconds_count"))],
            latencies: vec![
                query("Inference", service.mean("request_predict_seconds")),
                query("End to end", service.mean("request_preprocess_seconds")),
            ],
            latency_unit: "s",
        },
        "nim" => Traffic {
            counts: vec![
                query("Successful", service.count("request_success_total")),
                query("Failed", service.count("request_failure_total")),
            ],
            latencies: vec![query("End to end", service.mean("e2e_request_latency_seconds"))],
            latency_unit: "s",
        },
        _ => return None,
    };
    Some(traffic)
}

fn graph(kind: &str, title: &str, queries: &[Query]) -> Value {
    let queries: Value = queries
        .iter()
        .map(|query| json!({"title": query.title, "query": query.promql}))
        .collect();
    json!({"title": title, "type": kind, "queries": queries})
}

fn common_graphs(service: &Matchers, traffic: &Traffic) -> Vec<Value> {
    let latency_title = format!("Latency ({})", traffic.latency_unit);
    let cpu = service.share_of_limit("pod:container_cpu_usage:sum", "cpu");
    let memory = service.share_of_limit("container_memory_working_set_bytes", "memory");
    vec![
        graph("REQUEST_COUNT", "Requests in 5 minutes", &traffic.counts),
        graph("MEAN_LATENCY", &latency_title, &traffic.latencies),
        graph("CPU_USAGE", "CPU (share of the limit)", &[query("Used", cpu)]),
        graph("MEMORY_USAGE", "Memory (share of the limit)", &[query("Used", memory)]),
    ]
}

fn nim_graphs(service: &Matchers, traffic: &Traffic) -> Vec<Value> {
    let cache_usage = service.series("gpu_cache_usage_perc");
    let cache = [query("Used", format!("sum_over_time({cache_usage}[24h])"))];
    let requests = [
        query("Waiting", service.series("num_requests_waiting")),
        query("Running", service.series("num_requests_running")),
        query("Limit", service.series("num_request_max")),
    ];
    let tokens = [
        query("Prompt", service.rate("prompt_tokens_total")),
        query("Generated", service.rate("generation_tokens_total")),
    ];
    let waited = [query("Waited", service.rate("time_to_first_token_seconds_sum"))];
    let spent = [query("Spent", service.rate("time_per_output_token_seconds_sum"))];
    vec![
        graph("KV_CACHE", "KV cache use (summed over 24 hours)", &cache),
        graph("CURRENT_REQUESTS", "Requests now", &requests),
        graph("TOKENS_COUNT", "Tokens a second", &tokens),
        graph("TIME_TO_FIRST_TOKEN", "Time to the first token (s a second)", &waited),
        graph("TIME_PER_OUTPUT_TOKEN", "Time for output tokens (s a second)", &spent),
        graph("REQUEST_OUTCOMES", "Outcomes in 5 minutes", &traffic.counts),
    ]
}

/// The dashboard as JSON, unless the family is unknown.
pub fn of(family: &str, namespace: &str, service: &str) -> Option<String> {
    let matchers = Matchers::new(family, namespace, service);
    let traffic = traffic(family, &matchers)?;
    let mut graphs = common_graphs(&matchers, &traffic);
    if family == "nim" {
        graphs.extend(nim_graphs(&matchers, &traffic));
    }
    Some(json!({"config": graphs}).to_string())
}
