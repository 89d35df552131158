//! A small web server on loopback whose every answer a test can choose.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Gets the path, the real body and the connection. Returns whether it has answered.
pub type Interceptor = Arc<dyn Fn(&str, &[u8], &mut TcpStream) -> bool + Send + Sync>;

/// Serves a folder, and takes PUTs into it.
#[derive(Clone)]
pub struct Server {
    pub url: String,
    folder: PathBuf,
    interceptor: Arc<Mutex<Option<Interceptor>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

pub fn answer(stream: &mut TcpStream, status: &str, body: &[u8]) -> bool {
    let head = format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    true
}

impl Server {
    pub fn of(folder: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self {
            url,
            folder: folder.to_owned(),
            interceptor: Arc::default(),
            requests: Arc::default(),
        };
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        server
    }

    pub fn intercept(&self, interceptor: Option<Interceptor>) {
        *self.interceptor.lock().unwrap() = interceptor;
    }

    /// `METHOD TARGET` of each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream.try_clone().ok()?);
        let head: Vec<String> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let (method, target) = head.first()?.rsplit_once(' ')?.0.split_once(' ')?;
        self.requests
            .lock()
            .unwrap()
            .push(format!("{method} {target}"));

        let path = target
            .strip_prefix("http://")
            .map_or(Some(target), |rest| rest.get(rest.find('/')?..))?;
        let file = self.folder.join(path.trim_start_matches('/'));
        let length = head.iter().find_map(|line| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let mut sent = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut sent).ok()?;
        let body = std::fs::read(&file).ok();
        let interceptor = self.interceptor.lock().unwrap().clone();
        if interceptor.is_some_and(|interceptor| {
            interceptor(path, body.as_deref().unwrap_or_default(), &mut stream)
        }) {
            return None;
        }
        match body {
            _ if method == "PUT" => {
                std::fs::create_dir_all(file.parent()?)
                    .and_then(|()| std::fs::write(&file, sent))
                    .ok()?;
                answer(&mut stream, "201 Created", b"")
            }
            Some(body) => answer(&mut stream, "200 OK", &body),
            None => answer(&mut stream, "404 Not Found", b""),
        };
        Some(())
    }
}
