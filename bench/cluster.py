"""The nodes of a job on this one machine: each has a server and a cache of its own."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from tests.support.nginx import Nginx
from tests.support.processes import peak_memory_bytes, wait_until

QUIET_SECONDS = 1.5


@dataclass
class Cost:
    """What the origin has sent, and the largest peak of a server's resident memory."""

    sent_bytes: int = 0
    requests: int = 0
    peak_bytes: int = 0


class Cluster:
    """The caches last as long as the cluster. Each job gets new servers and a new exchange."""

    def __init__(self, origin: Nginx, nodes: int = 1, ranks_per_node: int = 1) -> None:
        self.origin, self.nodes, self.ranks_per_node = origin, nodes, ranks_per_node
        self._scratch = tempfile.TemporaryDirectory(prefix="shardfeed-cluster-")
        self.folder = Path(self._scratch.name)
        self.messages = ""  # what the ranks of the last run wrote to stderr

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *exception: object) -> None:
        self._scratch.cleanup()

    def _variables(self, node: int) -> dict[str, str]:
        return {
            "SHARDFEED_SERVER": str(self.folder / f"socket-{node}"),
            "SHARDFEED_CACHE": str(self.folder / f"cache-{node}"),
        }

    @contextlib.contextmanager
    def job(self) -> Iterator[Cost]:
        """Run the servers. The cost is known afterwards. Loaders made inside are on node 0."""
        cost = Cost()
        self.origin.take_requests()
        with contextlib.ExitStack() as stack:
            if self.nodes > 1:
                exchange = stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder))
                stack.enter_context(mock.patch.dict(os.environ, SHARDFEED_EXCHANGE=exchange))
            stack.enter_context(mock.patch.dict(os.environ, self._variables(0)))
            servers = []
            for node in range(self.nodes):
                variables = {**os.environ, **self._variables(node)}
                command = ["shardfeed", "serve"]
                server = subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL)
                servers.append(stack.enter_context(server))
                stack.callback(server.terminate)
                wait_until(Path(variables["SHARDFEED_SERVER"]).exists)
            yield cost
            cost.peak_bytes = max(peak_memory_bytes(server.pid) for server in servers)
        requests = self.origin.take_requests()
        cost.sent_bytes, cost.requests = sum(r.body_bytes for r in requests), len(requests)

    def run(self, *arguments: Any) -> Cost:
        """Run `shardfeed bench` on every rank. It reads nothing ahead past its last epoch."""
        world_size = self.nodes * self.ranks_per_node
        command = ["shardfeed", "bench", *map(str, arguments)]
        with self.job() as cost:
            ranks = []
            for rank in range(world_size):
                node, local_rank = divmod(rank, self.ranks_per_node)
                launcher = {
                    "RANK": rank,
                    "WORLD_SIZE": world_size,
                    "LOCAL_RANK": local_rank,
                    "LOCAL_WORLD_SIZE": self.ranks_per_node,
                }
                variables = {**os.environ, **self._variables(node)}
                variables.update({name: str(value) for name, value in launcher.items()})
                pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
                ranks.append(subprocess.Popen(command, env=variables, **pipes))
            self.messages = "".join(process.communicate()[1] for process in ranks)
            if any(process.returncode for process in ranks):
                raise SystemExit(f"failed: {command}\n{self.messages}")
        return cost


def cost_of(origin: Nginx, *arguments: Any, nodes: int = 1) -> Cost:
    """Run `shardfeed bench` on nodes whose caches are empty."""
    with Cluster(origin, nodes) as cluster:
        return cluster.run(*arguments)


def await_quiet(loader: Any) -> None:
    """Return once the loader's server has stopped fetching."""
    before = None
    while (now := loader.stats())["bytes_fetched"] != before or now["requests_in_flight"]:
        before = now["bytes_fetched"]
        time.sleep(QUIET_SECONDS)


def output_of(*arguments: Any) -> str:
    done = subprocess.run(["shardfeed", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"failed: {arguments}\n{done.stderr}")
    return done.stdout


def keys_of(*arguments: Any) -> list[str]:
    return output_of("ls", "--batch-size=256", *arguments).split()


def plan_of(*arguments: Any) -> dict[str, Any]:
    return json.loads(output_of("plan", "--json", *arguments))
