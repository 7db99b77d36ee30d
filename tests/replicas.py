"""A PostgreSQL that can be stopped, the proxy of infra/, and clients that retry through both."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import psycopg2
from support import BIN, eventually, free_ports, needs

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
PROXY_FILE = Path(__file__).parents[1] / "infra/haproxy.cfg"


class Postgres:
    """On loopback. It refuses to run as root."""

    def __init__(self, home):
        self.home, (self.port,), self._made = home, free_ports(1), 0
        self._user = {"user": "postgres"} if os.getuid() == 0 else {}
        if self._user:
            shutil.chown(home, "postgres")
        self._run("initdb", "--no-sync", "-E", "UTF8", "-U", "fraudops", "--auth=trust")

    def _run(self, program, *arguments, check=True):
        command = [POSTGRES / program, "-D", "db", *arguments]
        subprocess.run(command, cwd=self.home, check=check, stdout=subprocess.DEVNULL, **self._user)

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def new_database(self):
        self._made += 1
        server = f"postgresql://fraudops@127.0.0.1:{self.port}"
        with closing(psycopg2.connect(f"{server}/postgres")) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE decisions{self._made}")
        return f"{server}/decisions{self._made}"


@contextmanager
def running_postgres():
    needs(POSTGRES, "PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as home:
        (server := Postgres(home)).start()
        try:
            yield server
        finally:
            server.crash()


class Site:
    """Up to two `fraudops serve` behind HAProxy. Use it in a `with` block."""

    def __init__(self, workspace):
        needs(HAPROXY, "HAProxy is not installed")
        self._root, self._open = workspace.layout.root, ExitStack()
        self.port, *self.ports = free_ports(3)
        self.scorers, self.retries = {}, 0

    def __enter__(self):
        ports = {"8000": self.port, "8001": self.ports[0], "8002": self.ports[1]}
        text = PROXY_FILE.read_text()
        text = re.sub(r"[\w.-]+:(800\d)", lambda m: f"127.0.0.1:{ports[m[1]]}", text)
        (config := self._root.with_name("haproxy.cfg")).write_text(text)
        self._started([HAPROXY, "-q", "-db", "-f", config])
        self._client = self._open.enter_context(httpx.Client(timeout=60, trust_env=False))
        return self

    def __exit__(self, *error):
        self._open.close()

    def _started(self, command):
        process = self._open.enter_context(subprocess.Popen(command))
        self._open.callback(process.terminate)
        return process

    def start(self, *numbers):
        for n in numbers:
            command = [BIN / "fraudops", "-C", self._root, "serve", f"--port={self.ports[n]}"]
            self.scorers[n] = self._started(command)
        eventually(lambda: all(map(self.is_ready, numbers)))

    def is_ready(self, number):
        assert self.scorers[number].poll() is None
        with suppress(httpx.TransportError):
            return self._client.get(f"http://127.0.0.1:{self.ports[number]}/ready").is_success

    def score(self, row):
        """As a card network would: again and again, until it is answered."""
        for _ in range(600):
            with suppress(httpx.TransportError):
                answer = self._client.post(f"http://127.0.0.1:{self.port}/score", json=row)
                if answer.status_code not in (502, 503, 504):
                    return answer.raise_for_status().json()
            self.retries += 1
            time.sleep(0.1)
        raise AssertionError("a payment went unanswered")

    @contextmanager
    def load(self, rows, clients=4, pause=0.05):
        """Yields the answers so far. The rows come round again under new ids."""
        answers, stopped = [], []

        def client(first):
            number = first
            while not stopped:
                answers.append(
                    self.score(rows[number % len(rows)] | {"transaction_id": f"n{number}"})
                )
                number += clients
                time.sleep(pause)

        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(client, first) for first in range(clients)]
            try:
                yield answers
            finally:
                stopped.append(True)
            for own in running:
                own.result()
