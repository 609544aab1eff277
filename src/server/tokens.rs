//! The tokens by which admitd knows that a call comes from the API server.
//!
//! The API server sends a webhook no credential. But it calls the URL that is registered, and few can read that.
//! So the path of each entry ends in a token, which is a generation and a signature of the rest:
//!
//! ```text
//! /validate/gpu-quota.pods/1798700000-5f0c8e1d…
//! ```
//!
//! When a call to an entry that fails closed breaks off, the API server shows its URL to the user. So tokens keep
//! changing. A replica takes the generation that is registered and any later one, which it may not have seen yet.

mod rotation;
mod secret;

use std::time::Duration;

use admitd_core::admission::hook::Phase;
use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use ring::hmac;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub use self::rotation::rotate;
pub use self::secret::{KeySecret, SECRET_NAME, permissions};

/// How long a replaced generation is still taken, for the API servers that have not seen the new one.
const OVERLAP: Duration = Duration::from_secs(10);

/// Makes tokens. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone)]
pub struct Signer {
    key: hmac::Key,
    /// The generation of the tokens that it makes. It rises with each change.
    pub generation: u64,
}

impl Signer {
    fn new(key: &[u8], generation: u64) -> Self {
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, key),
            generation,
        }
    }

    /// The same key, for the tokens of another generation.
    pub fn at(&self, generation: u64) -> Self {
        let key = self.key.clone();
        Self { key, generation }
    }

    /// The token for the entry at `path`.
    pub fn token(&self, path: &str) -> String {
        let signature = hmac::sign(&self.key, signed_text(path, self.generation).as_bytes());
        format!("{}-{}", self.generation, HEXLOWER.encode(signature.as_ref()))
    }

    /// The generation of `token`, if this key has signed it for `path`.
    fn verify(&self, path: &str, token: &str) -> Option<u64> {
        let (generation, signature) = parse(token)?;
        hmac::verify(&self.key, signed_text(path, generation).as_bytes(), &signature).ok()?;
        Some(generation)
    }
}

fn signed_text(path: &str, generation: u64) -> String {
    format!("{path}/{generation}")
}

fn parse(token: &str) -> Option<(u64, Vec<u8>)> {
    let (generation, signature) = token.split_once('-')?;
    Some((generation.parse().ok()?, HEXLOWER.decode(signature.as_bytes()).ok()?))
}

/// The generation of the token that a registered path or URL ends in.
pub fn generation_in(url: &str) -> Option<u64> {
    let (generation, _) = parse(url.rsplit('/').next()?)?;
    Some(generation)
}

/// `text` without the signatures in it, for the log.
pub fn without_signatures(text: &str) -> String {
    let signatures = regex::Regex::new("[0-9a-f]{64}");
    signatures.map_or_else(|_| String::new(), |pattern| pattern.replace_all(text, "<token>").into())
}

/// The generations that one webhook configuration has, and has just had.
struct Registered {
    generation: u64,
    /// Each with the time until which it is taken.
    replaced: Vec<(u64, Instant)>,
}

impl Registered {
    fn takes(&self, generation: u64) -> bool {
        let overlaps = |&(replaced, until): &(u64, Instant)| replaced == generation && Instant::now() < until;
        generation >= self.generation || self.replaced.iter().any(overlaps)
    }
}

/// What one replica knows of the tokens.
#[derive(Default)]
pub struct Tokens {
    /// `None` until the key has been read.
    signer: watch::Sender<Option<Signer>>,
    /// By phase. `None` until that configuration has been read.
    registered: Mutex<[Option<Registered>; 2]>,
    change_wanted: Notify,
}

impl Tokens {
    /// Follows the key, and the generation that should be registered.
    pub fn subscribe(&self) -> watch::Receiver<Option<Signer>> {
        self.signer.subscribe()
    }

    /// Has the tokens changed soon, because one may have been shown.
    pub fn request_change(&self) {
        self.change_wanted.notify_one();
    }

    /// Notes the generation of a webhook configuration's tokens, or `None` if it has none.
    pub fn note_registered(&self, phase: Phase, generation: Option<u64>, signer: &Signer) {
        let mut all = self.registered.lock();
        let registered = all[phase as usize].get_or_insert(Registered {
            generation: generation.unwrap_or(signer.generation),
            replaced: Vec::new(),
        });
        if let Some(generation) = generation.filter(|generation| *generation != registered.generation) {
            let now = Instant::now();
            registered.replaced.retain(|(_, until)| now < *until);
            registered.replaced.push((registered.generation, now + OVERLAP));
            registered.generation = generation;
        }
    }

    /// Whether `token` is a current one of the entry at `path`.
    pub fn is_current(&self, phase: Phase, path: &str, token: &str) -> bool {
        let signer = self.signer.borrow();
        let Some(generation) = signer.as_ref().and_then(|signer| signer.verify(path, token)) else {
            return false;
        };
        let registered = self.registered.lock();
        registered[phase as usize]
            .as_ref()
            .is_some_and(|own| own.takes(generation))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const PATH: &str = "/validate/gpu-quota.pods";

    /// A replica that has seen the tokens of `generation` registered.
    fn registered(generation: u64) -> (Tokens, Signer) {
        let signer = Signer::new(b"key", generation);
        let tokens = Tokens::default();
        tokens.signer.send_replace(Some(signer.clone()));
        tokens.note_registered(Phase::Validate, Some(generation), &signer);
        (tokens, signer)
    }

    #[test]
    fn a_token_is_good_only_for_its_own_entry_key_and_generation() {
        let (tokens, signer) = registered(7);
        let is_current = |token: &str| tokens.is_current(Phase::Validate, PATH, token);
        let token = signer.token(PATH);
        assert!(is_current(&token));
        for forged in [
            signer.token("/validate/port-discovery"),
            Signer::new(b"another key", 7).token(PATH),
            token.replacen("7-", "8-", 1),
            token[..token.len() - 2].into(),
            "7-".into(),
            String::new(),
        ] {
            assert!(!is_current(&forged), "{forged}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_taken_before_it_is_seen_and_for_ten_seconds_after_it_is_replaced() {
        let (tokens, signer) = registered(7);
        let taken = || {
            [6, 7, 8, 9].map(|generation| tokens.is_current(Phase::Validate, PATH, &signer.at(generation).token(PATH)))
        };
        assert_eq!(taken(), [false, true, true, true]);
        tokens.note_registered(Phase::Validate, Some(8), &signer);
        advance(Duration::from_secs(5)).await;
        tokens.note_registered(Phase::Validate, Some(9), &signer);
        assert_eq!(taken(), [false, true, true, true]);
        advance(Duration::from_secs(5)).await;
        assert_eq!(taken(), [false, false, true, true]);

        // Wiping the entries brings no old token back, and no token ends while it is registered.
        tokens.note_registered(Phase::Validate, None, &signer);
        advance(Duration::from_secs(86_400)).await;
        assert_eq!(taken(), [false, false, false, true]);
    }

    #[test]
    fn nothing_is_taken_until_its_configuration_has_been_read() {
        let (tokens, signer) = registered(7);
        let path = "/mutate/ray-tls";
        assert!(!tokens.is_current(Phase::Mutate, path, &signer.token(path)));
    }

    #[test]
    fn an_error_that_quotes_a_path_is_logged_without_its_signature() {
        let url = format!("{PATH}/{}", Signer::new(b"key", 7).token(PATH));
        assert_eq!(generation_in(&url), Some(7));
        assert_eq!(
            without_signatures(&format!("bad: {url}")),
            format!("bad: {PATH}/7-<token>")
        );
    }
}
