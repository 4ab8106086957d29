//! Slows the guessing of passwords.
//!
//! Failures are counted for each address and user, and for each address alone, so that one client's
//! stale password does not lock out the others. Past a limit, even the right password is refused until the
//! minute that began with the first failure is over.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use twill_types::{Result, error};

const WINDOW: Duration = Duration::from_secs(60);
const MOST_FOR_USER: u32 = 20;
const MOST_FOR_ADDRESS: u32 = 200;
/// No role has a longer name.
const NAME_BYTES: usize = 64;

type Source = (IpAddr, Option<String>);

#[derive(Default)]
pub struct Attempts(Mutex<HashMap<Source, (Instant, u32)>>);

impl Attempts {
    /// Runs once the password is known to be right or wrong, so that parallel tries gain nothing.
    pub fn judge(&self, address: IpAddr, user: &str, is_right: bool, now: Instant) -> Result<()> {
        let user = user[..user.floor_char_boundary(NAME_BYTES)].to_owned();
        let sources = [((address, Some(user)), MOST_FOR_USER), ((address, None), MOST_FOR_ADDRESS)];
        let is_recent = |since: Instant| now.saturating_duration_since(since) < WINDOW;
        let mut failures = self.0.lock();
        let is_spent = |(source, most): &(Source, u32)| {
            failures.get(source).is_some_and(|(since, count)| is_recent(*since) && count >= most)
        };
        if sources.iter().any(is_spent) {
            return Err(error!(INVALID_AUTHORIZATION, "too many failed logins from this address")
                .hint("Try again in a minute."));
        }
        if !is_right {
            if failures.len() + sources.len() > failures.capacity() {
                failures.retain(|_, (since, _)| is_recent(*since));
            }
            for (source, _) in sources {
                let entry = failures.entry(source).or_insert((now, 0));
                *entry = if is_recent(entry.0) { (entry.0, entry.1 + 1) } else { (now, 1) };
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_run_out_for_one_user_and_address_for_a_while() {
        let (attempts, now) = (Attempts::default(), Instant::now());
        let [here, there] = [[127, 0, 0, 1], [127, 0, 0, 2]].map(IpAddr::from);
        (0..MOST_FOR_USER).for_each(|_| attempts.judge(here, "a", false, now).unwrap());
        assert!(attempts.judge(here, "a", true, now).is_err());
        assert!(attempts.judge(here, "b", true, now).is_ok());
        assert!(attempts.judge(there, "a", true, now).is_ok());
        assert!(attempts.judge(here, "a", true, now + WINDOW).is_ok());
        (0..MOST_FOR_ADDRESS).for_each(|user| attempts.judge(there, &user.to_string(), false, now).unwrap());
        assert!(attempts.judge(there, "b", true, now).is_err());
    }
}
