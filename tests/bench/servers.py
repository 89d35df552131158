"""Web servers on loopback."""

import functools
import http.server
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Nginx:
    def __init__(self, home: Path, root: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = free.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self.log = home / "access.log"
        (
            home / "nginx.conf"
        ).write_text(f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ log_format size '$body_bytes_sent'; access_log access.log size; sendfile on;
                    server {{ listen 127.0.0.1:{self.address[1]}; root {root}; }} }}""")
        self.process = subprocess.Popen(
            ["/usr/sbin/nginx", "-p", home, "-c", "nginx.conf", "-e", "/dev/null"]
        )
        while not (home / "nginx.pid").exists() and self.process.poll() is None:
            time.sleep(0.01)

    def traffic(self) -> tuple[int, int]:
        """Requests, and bytes of body, since the last call."""
        time.sleep(0.02)
        sizes = [int(line) for line in self.log.read_text().split()]
        self.log.write_text("")
        return len(sizes), sum(sizes)

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


@contextmanager
def far_away(root: Path, delay: float) -> Iterator[str]:
    """Each connection and each request costs one round trip."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def setup(self) -> None:
            time.sleep(delay)
            super().setup()

        def do_GET(self) -> None:
            time.sleep(delay)
            super().do_GET()

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), functools.partial(Handler, directory=str(root))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
