//! Finding out whether the next run could still reach a mirror.

use super::Remote;
use super::mirror::Mirror;
use super::mirror::http::Client;
use crate::os::machine::Machine;
use imprint_format::head::HEAD_PATH;
use std::sync::mpsc;
use std::time::{Duration, Instant};

impl Remote {
    /// Asks all of the token's mirrors for `head` at once, and says whether one answers within
    /// `limit`. Nothing that this run has learnt is used: no address, connection or CA store.
    pub fn any_mirror_answers(&self, _machine: &Machine, limit: Duration) -> bool {
        let started = Instant::now();
        let client = Client::new(limit);
        let (answered, answers) = mpsc::channel();
        for address in &self.token.mirrors {
            let mirror = Mirror::at(address);
            let client = client.clone();
            let answered = answered.clone();
            // A lookup or a dead NFS mount cannot be interrupted, so nobody waits for the thread.
            let _ = std::thread::Builder::new().spawn(move || {
                if answers_now(&mirror, &client) {
                    let _ = answered.send(());
                }
            });
        }
        drop(answered);
        answers
            .recv_timeout(limit.saturating_sub(started.elapsed()))
            .is_ok()
    }
}

fn answers_now(mirror: &Mirror, client: &Client) -> bool {
    match mirror {
        Mirror::Web(url) => client.answers(url, HEAD_PATH),
        Mirror::Folder(folder) => folder.join(HEAD_PATH).is_file(),
        Mirror::Archive(_) => false,
    }
}
