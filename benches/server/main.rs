//! The server alone: beside OPA and a floor, at several sizes, and while its view changes.
//! Linux only, and it needs `h2load`.

mod cel;
mod churn;
mod floor;
mod load;
mod memory;
mod peers;
mod recording;
mod scale;
mod usage;

use admitd_testkit::measure::program_to_measure;

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [role, port] = &arguments[..]
        && role == floor::ROLE
    {
        return floor::serve(port.parse().unwrap());
    }
    let parts: [(&str, fn()); 11] = [
        ("peers", peers::run),
        ("scale", scale::run),
        ("tree", scale::tree),
        ("pods", scale::pods),
        ("nodes", scale::nodes),
        ("churn", churn::run),
        ("memory", memory::run),
        ("check", scale::check),
        ("policies", cel::admission_policies),
        ("slow-rule", cel::slow_rule),
        ("usage", usage::run),
    ];
    for (name, run) in parts {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}
