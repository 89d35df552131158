//! A real nginx on loopback, serving one folder over HTTP and HTTPS.

use crate::{Run, Tree, free_port};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

pub struct Nginx {
    pub http: String,
    pub https: String,
    home: Tree,
    process: Child,
    _folder: tempfile::TempDir,
}

impl Nginx {
    /// `directives` go into the `server` block.
    pub fn serve(root: &Path, directives: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let home = Tree::new(folder.path());
        make_certificate(&home);
        let http = free_port();
        let https = free_port();
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        home.write(
            "nginx.conf",
            format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
                 http {{
                     log_format brief '$request_method $uri $status $body_bytes_sent';
                     access_log access.log brief; {temp_paths}
                     server {{
                         listen 127.0.0.1:{http}; listen 127.0.0.1:{https} ssl;
                         ssl_certificate server.pem; ssl_certificate_key server.key;
                         root {root:?}; {directives}
                     }}
                 }}",
                temp_paths = temp_paths.join(" "),
            ),
        );
        let mut nginx = Command::new("nginx");
        nginx.env(
            "PATH",
            format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()),
        );
        let process = nginx
            .args(["-p", home.as_str(), "-c", "nginx.conf", "-e", "stderr"])
            .spawn()
            .expect("nginx");
        let http_url = format!("http://127.0.0.1:{http}");
        let https_url = format!("https://localhost:{https}");
        let server = Self {
            http: http_url,
            https: https_url,
            home,
            process,
            _folder: folder,
        };
        for _ in 0..1000 {
            if TcpStream::connect(("127.0.0.1", http)).is_ok() {
                return server;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("nginx did not start");
    }

    /// The certificate to trust, for `SSL_CERT_FILE`.
    pub fn authority(&self) -> PathBuf {
        self.home.join("ca.pem")
    }

    /// `METHOD PATH STATUS BYTES` for each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        // nginx logs after it answers. It is one process, so once it answers this, the rest is logged.
        let marker = "/end-of-requests";
        let mut socket =
            TcpStream::connect(self.http.trim_start_matches("http://")).expect("nginx is up");
        std::io::Write::write_all(
            &mut socket,
            format!("GET {marker} HTTP/1.0\r\n\r\n").as_bytes(),
        )
        .expect("a request");
        std::io::copy(&mut socket, &mut std::io::sink()).expect("an answer");
        let log = self.home.read("access.log");
        self.home.write("access.log", "");
        log.lines()
            .filter(|line| !line.contains(marker))
            .map(str::to_owned)
            .collect()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn make_certificate(home: &Tree) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let authority = "-subj /CN=authority -keyout ca.key -out ca.pem";
    let server = "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                  -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    for options in [authority, server] {
        let arguments = request.split_whitespace().chain(options.split_whitespace());
        Run::of(
            Command::new("openssl")
                .args(arguments)
                .current_dir(home.path()),
        )
        .ok();
    }
}
