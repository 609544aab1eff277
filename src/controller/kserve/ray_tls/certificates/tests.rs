use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn subject(name: &str) -> Subject<'_> {
    Subject {
        common_name: name,
        organization: "test",
        lifetime: LEAF_LIFETIME,
    }
}

fn authority(name: &str) -> Authority {
    Authority::open(&Authority::generate(subject(name), NOW).unwrap()).unwrap()
}

/// The files that a Pod copied when it started.
struct Files {
    leaf: Certificate,
    cas: Vec<Certificate>,
}

impl Files {
    fn copied(data: &Data, ip: &str) -> Self {
        Self {
            leaf: Certificate::first_in(&data[ip]).unwrap(),
            cas: certificates(&data[CA_KEY]).unwrap(),
        }
    }

    fn trusts(&self, other: &Self) -> bool {
        self.cas.iter().any(|ca| other.leaf.is_signed_by(ca))
    }
}

/// A namespace that starts with two Pods under a shared CA.
struct Team {
    own: Authority,
    shared: Authority,
    has_shared_key: bool,
    data: Data,
    running: BTreeMap<&'static str, Files>,
}

impl Team {
    fn new() -> Self {
        let shared = authority("shared");
        let mut data = Data::from([(CA_KEY.into(), shared.certificate().pem())]);
        let mut running = BTreeMap::new();
        for ip in ["10.0.0.1", "10.0.0.2"] {
            let leaf = shared.issue(subject("old"), &[ip.into()], NOW).unwrap();
            data.insert(ip.into(), leaf.certificate + &leaf.key);
            running.insert(ip, Files::copied(&data, ip));
        }
        Self {
            own: authority("own"),
            shared,
            has_shared_key: true,
            data,
            running,
        }
    }

    /// Stops some Pods, starts one, and returns that one's problem.
    fn replace(&mut self, stopped: &[&str], started: &'static str) -> Option<Problem> {
        self.running.retain(|ip, _| !stopped.contains(ip));
        let ips = self.running.keys().copied().chain([started]);
        let certificates = Certificates::read("team", &self.own, Some(&self.data), ips, NOW);
        let signer = certificates.required_signer().filter(|_| self.has_shared_key);
        let (data, mut problems) = certificates.complete(signer.map(|_| &self.shared)).unwrap();
        self.data = data;
        self.running.insert(started, Files::copied(&self.data, started));
        problems.pop().flatten()
    }

    fn all_trust_each_other(&self) -> bool {
        let pods = || self.running.values();
        pods().all(|one| pods().all(|other| one.trusts(other)))
    }

    fn trusts_shared_ca(&self) -> bool {
        self.data[CA_KEY].contains(&self.shared.certificate().pem())
    }
}

#[test]
fn a_namespace_moves_to_its_own_ca_as_its_pods_turn_over_and_none_is_ever_shut_out() {
    let mut team = Team::new();
    let ips = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5", "10.0.0.6"];
    let mut steps = Vec::new();
    for window in ips.windows(3) {
        let kept = team.data[window[1]].clone();
        assert_eq!(team.replace(&window[..1], window[2]), None);
        assert!(team.all_trust_each_other(), "{window:?}");
        assert_eq!(team.data[window[1]], kept);
        let ips = team.running.keys().copied();
        let (_, problems) = Certificates::read("team", &team.own, Some(&team.data), ips, NOW)
            .complete(None)
            .unwrap();
        for (files, problem) in team.running.values().zip(problems) {
            let trusts_shared_ca = files.cas.iter().any(|ca| ca.pem() == team.shared.certificate().pem());
            assert_eq!(problem, trusts_shared_ca.then_some(Problem::EarlierCa), "{window:?}");
        }
        let is_from_own_ca = team.running[window[2]].leaf.is_signed_by(team.own.certificate());
        steps.push((is_from_own_ca, team.trusts_shared_ca()));
    }
    assert_eq!(steps, [(false, true), (true, true), (true, false), (true, false)]);
}

#[test]
fn it_moves_at_once_when_the_pods_are_gone() {
    let mut team = Team::new();
    let stranger = Files::copied(&team.data, "10.0.0.1");
    team.replace(&["10.0.0.1", "10.0.0.2"], "10.0.0.3");
    assert!(team.all_trust_each_other());
    assert!(!team.running["10.0.0.3"].trusts(&stranger));
}

#[test]
fn without_the_earlier_key_the_running_pods_keep_their_files_and_the_new_one_is_told() {
    let mut team = Team::new();
    team.has_shared_key = false;
    let before = team.data.clone();
    assert_eq!(team.replace(&[], "10.0.0.3"), Some(Problem::NotTrusted));
    assert_eq!(team.data["10.0.0.1"], before["10.0.0.1"]);
    assert!(team.trusts_shared_ca());
}

#[test]
fn another_teams_certificate_without_its_key_gets_nothing_from_the_shared_ca() {
    let mut team = Team::new();
    let own_key = Authority::generate(subject("mine"), NOW).unwrap().key;
    for ip in ["10.0.0.1", "10.0.0.2"] {
        team.data.insert(ip.into(), team.running[ip].leaf.pem() + &own_key);
    }
    team.replace(&[], "10.0.0.3");
    assert!(!team.trusts_shared_ca());
    for ip in ["10.0.0.1", "10.0.0.3"] {
        assert!(Files::copied(&team.data, ip).leaf.is_signed_by(team.own.certificate()));
    }
}

#[test]
fn a_certificate_that_is_about_to_expire_is_replaced() {
    let own = authority("own");
    let short = Subject {
        lifetime: DAY,
        ..subject("short")
    };
    let leaf = own.issue(short, &[], NOW).unwrap();
    let stored = Data::from([("10.0.0.1".into(), leaf.certificate + &leaf.key)]);
    let certificates = Certificates::read("team", &own, Some(&stored), ["10.0.0.1"].into_iter(), NOW);
    let (data, problems) = certificates.complete(None).unwrap();
    assert_eq!(problems, [Some(Problem::Replaced)]);
    assert_eq!(Files::copied(&data, "10.0.0.1").leaf.not_after, NOW + LEAF_LIFETIME);
}
