//! Finding out whether the next run could still reach a mirror.

use super::Remote;
use super::environment::EnvironmentFile;
use super::mirror::http::Client;
use super::mirror::{Mirror, Mirrors};
use super::poll::read_head;
use crate::os::machine::Machine;
use crate::state::trust::StoredTrust;
use imprint_format::head::HEAD_PATH;
use imprint_http::Proxies;
use imprint_http::ureq::tls::{PemItem, RootCerts, parse_pem};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

impl Remote {
    /// Asks all of the token's mirrors for `head` at once, and says whether one answers within
    /// `limit`. Nothing that this run has learnt is used: no address, connection or CA store.
    pub fn any_mirror_answers(&self, machine: &Machine, limit: Duration) -> bool {
        let started = Instant::now();
        let client = client_of_next_run(machine, &self.environment_at_start, limit);
        any_answers(
            &self.token.mirrors,
            &client,
            limit.saturating_sub(started.elapsed()),
        )
    }

    /// Whether the next run would get a valid head, which is more than getting an answer.
    pub(super) fn reads_head_afresh(&self, machine: &Machine) -> bool {
        let client = client_of_next_run(machine, &self.environment_at_start, HEAD_TIMEOUT);
        let mirrors = Mirrors::new(&self.token.mirrors, client);
        StoredTrust::load(machine, &self.token)
            .is_ok_and(|stored| read_head(&mirrors, &stored.trust).is_ok())
    }
}

/// What the environment file has changed comes from the file, and the rest from this process,
/// which may have been started by hand with variables of its own.
fn client_of_next_run(machine: &Machine, at_start: &EnvironmentFile, timeout: Duration) -> Client {
    let now = EnvironmentFile::read(machine);
    if now == *at_start {
        return Client::new(timeout);
    }
    let before = at_start.variables(machine);
    let now = now.variables(machine);
    let proxies = match now.proxies() {
        same if same == before.proxies() => Proxies::from_env(),
        changed => changed,
    };
    let roots = match now.ca_file() {
        Some(path) if Some(path) != before.ca_file() => certificates_in(path),
        _ => RootCerts::PlatformVerifier,
    };
    Client::with(timeout, proxies, roots)
}

fn certificates_in(path: &str) -> RootCerts {
    let pem = std::fs::read(path).unwrap_or_default();
    let certificates = parse_pem(&pem)
        .map_while(Result::ok)
        .filter_map(|item| match item {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        });
    certificates.into()
}

fn any_answers(addresses: &[String], client: &Client, limit: Duration) -> bool {
    let (answered, answers) = mpsc::channel();
    for address in addresses {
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
    answers.recv_timeout(limit).is_ok()
}

fn answers_now(mirror: &Mirror, client: &Client) -> bool {
    match mirror {
        Mirror::Web(url) => client.answers(url, HEAD_PATH),
        Mirror::Folder(folder) => folder.join(HEAD_PATH).is_file(),
        Mirror::Archive(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::machine::Mode;
    use std::io::{Read, Write};
    use std::net::TcpListener;

    /// Longer than anyone would wait for a test, so that a wait for it shows.
    const FOR_EVER: Duration = Duration::from_secs(3600);

    fn listen() -> (TcpListener, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        (listener, url)
    }

    fn server_that_says(answer: &'static str) -> String {
        let (listener, url) = listen();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.read(&mut [0; 1024]);
                let _ = stream.write_all(answer.as_bytes());
            }
        });
        url
    }

    fn direct() -> Client {
        let no_proxies = Proxies::from_lookup(|_| None);
        Client::with(FOR_EVER, no_proxies, RootCerts::PlatformVerifier)
    }

    #[test]
    fn any_http_answer_counts_and_a_silent_mirror_is_not_waited_for() {
        let (_listener, silent) = listen();
        for answer in [
            "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n",
            "HTTP/1.1 302 Found\r\nLocation: nowhere:\r\n\r\n",
            "HTTP/1.1 404 Not Found\r\n\r\n",
            "HTTP/1.1 503 Busy\r\n\r\n",
        ] {
            let mirrors = [silent.clone(), server_that_says(answer)];
            assert!(any_answers(&mirrors, &direct(), FOR_EVER), "{answer}");
        }
        assert!(!any_answers(
            &[silent],
            &direct(),
            Duration::from_millis(50)
        ));
    }

    #[test]
    fn what_is_not_http_is_no_answer() {
        let mirrors = ["", "SSH-2.0-OpenSSH\r\n\r\n"].map(server_that_says);
        assert!(!any_answers(&mirrors, &direct(), FOR_EVER));
    }

    #[test]
    fn a_folder_answers_if_it_has_a_head() {
        let folder = tempfile::tempdir().unwrap();
        let mirrors = [folder.path().display().to_string()];
        assert!(!any_answers(&mirrors, &direct(), FOR_EVER));
        std::fs::write(folder.path().join(HEAD_PATH), "").unwrap();
        assert!(any_answers(&mirrors, &direct(), FOR_EVER));
    }

    #[test]
    fn a_changed_environment_file_gives_the_proxy() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("etc/imprint")).unwrap();
        let machine = Machine::open(root.path(), Mode::Outside).unwrap();
        let write = |text: &str| {
            std::fs::write(root.path().join("etc/imprint/environment"), text).unwrap();
            machine.disk.invalidate();
        };
        let working = server_that_says("HTTP/1.1 200 OK\r\n\r\n");
        let refusing = server_that_says("HTTP/1.1 407 Who\r\n\r\n");
        let broken = server_that_says("");
        write("http_proxy=old.test");
        let at_start = EnvironmentFile::read(&machine);
        let answers = |mirror: &String, text: &str| {
            write(text);
            let client = client_of_next_run(&machine, &at_start, FOR_EVER);
            any_answers(std::slice::from_ref(mirror), &client, FOR_EVER)
        };
        assert!(answers(&working, ""));
        assert!(answers(&broken, &format!("http_proxy='{working}'")));
        assert!(answers(
            &working,
            &format!("http_proxy={broken}\nno_proxy=*")
        ));
        assert!(!answers(&working, &format!("all_proxy={broken}")));
        assert!(!answers(&working, &format!("http_proxy={refusing}")));
        assert!(!answers(&working, "http_proxy=gopher://p.test"));
    }
}
