"""Durable HL7 messages a second: `liverd serve` against a plain hl7apy server with SQLite, taking turns.

Both parse each message, store it with its results and commit before they acknowledge. One sender waits for each
acknowledgement. hl7apy's server closes the connection after every message, so liverd is timed that way too.
"""

import argparse
import multiprocessing
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import psutil

from benchmarks.hl7_messages import TESTS, message
from benchmarks.speed.contenders import free_port


def plain_server(port: int, path: Path) -> None:
    from hl7apy.mllp import AbstractHandler, MLLPServer
    from hl7apy.parser import parse_message

    database = sqlite3.connect(path, check_same_thread=False)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE messages (content); CREATE TABLE results (patient, code, value, unit)"
    )

    class Handler(AbstractHandler):
        def reply(self) -> str:
            parsed = parse_message(self.incoming_message, find_groups=False)
            patient = parsed.pid.pid_3.to_er7()
            rows = [(patient, obx.obx_3.to_er7(), obx.obx_5.to_er7(), obx.obx_6.to_er7()) for obx in parsed.obx]
            with database:
                database.execute("INSERT INTO messages VALUES (?)", (self.incoming_message,))
                database.executemany("INSERT INTO results VALUES (?, ?, ?, ?)", rows)
            return f"\x0bMSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|{parsed.msh.msh_10.to_er7()}\r\x1c\r"

    MLLPServer("127.0.0.1", port, {"ORU^R01^ORU_R01": (Handler,)}).serve_forever()


def wait_until_idle(process: psutil.Process, port: int) -> None:
    """Listening, and done with loading its models."""
    used = -1.0
    while True:
        time.sleep(0.5)
        if process.status() == psutil.STATUS_ZOMBIE:
            raise SystemExit("A server did not start.")
        before, used = used, sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))
        with socket.socket() as probe:
            if used - before < 0.05 and probe.connect_ex(("127.0.0.1", port)) == 0:
                return


@contextmanager
def servers(folder: Path) -> Iterator[dict[str, tuple[psutil.Process, int]]]:
    plain_port, port, config = free_port(), free_port(), folder / "liverd.toml"
    config.write_text(f'state_dir = "state"\nlog_level = "error"\ndicom.port = {free_port()}\nhl7.port = {port}\n')
    program = Path(sys.executable).with_name("liverd")
    subprocess.run([program, "init", "--config", config], check=True, stdout=subprocess.DEVNULL)
    plain = multiprocessing.Process(target=plain_server, args=(plain_port, folder / "plain.db"), daemon=True)
    plain.start()
    with ExitStack() as stack:
        stack.callback(plain.terminate)
        daemon = stack.enter_context(subprocess.Popen([program, "serve", "--config", config]))
        stack.callback(daemon.terminate)
        running = {"plain": (psutil.Process(plain.pid), plain_port), "liverd": (psutil.Process(daemon.pid), port)}
        for server in running.values():
            wait_until_idle(*server)
        yield running


def send(port: int, messages: Sequence[bytes]) -> None:
    with closing(socket.create_connection(("127.0.0.1", port))) as connection:
        for content in messages:
            connection.sendall(b"\x0b" + content + b"\x1c\r")
            answer = b""
            while not answer.endswith(b"\x1c\r") and (more := connection.recv(4096)):
                answer += more
            if b"MSA|AA|" not in answer:
                raise SystemExit(f"A message was not accepted: {answer!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=200, help="for each server in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    ways = [("plain", "a connection each"), ("liverd", "a connection each"), ("liverd", "one connection")]
    rates: dict[tuple[str, str], list[float]] = {way: [] for way in ways}
    processor = dict.fromkeys(ways, 0.0)
    numbers = iter(range(sys.maxsize))
    with tempfile.TemporaryDirectory() as folder, servers(Path(folder)) as running:
        for _, port in running.values():
            send(port, [message(next(numbers))])
        for way in ways * options.rounds:
            (process, port), messages = running[way[0]], [message(next(numbers)) for _ in range(options.messages)]
            start, used = time.perf_counter(), sum(process.cpu_times()[:2])
            for group in [messages] if way[1] == "one connection" else [[content] for content in messages]:
                send(port, group)
            rates[way].append(len(messages) / (time.perf_counter() - start))
            processor[way] += sum(process.cpu_times()[:2]) - used
    print(
        f"Messages of {len(TESTS)} results. Median of {options.rounds} rounds of {options.messages}, and the range.\n"
    )
    print("| Server | Messages a second | Against plain | Processor ms a message |\n|---|---|---|---|")
    for way in ways:
        ratios = [rate / plain for rate, plain in zip(rates[way], rates[ways[0]], strict=True)]
        against = f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
        cost = 1000 * processor[way] / options.messages / options.rounds
        print(f"| {', '.join(way)} | {median(rates[way]):.0f} | {against} | {cost:.2f} |")


if __name__ == "__main__":
    main()
