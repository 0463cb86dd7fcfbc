"""Measure shardfeed beside its peers and the bare limits, against nginx on loopback.

Prints the tables of docs/performance.md. Run it through scripts/bench, on an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

from bench import (
    fidelity,
    jobs_buckets,
    jobs_fairness,
    jobs_formats,
    jobs_images,
    jobs_node,
    jobs_sources,
    jobs_starting,
    jobs_stores,
    jobs_streaming,
    jobs_tokens,
    jobs_traffic,
    jobs_training,
    peers,
    quality,
    scale,
    soak,
)
from bench.harness import Harness
from tests.support.nginx import Nginx

# These jobs count and do not time, so their figures hold on a busy machine too.
COUNTING_JOBS = {
    "tenths": jobs_fairness.tenths,
    "once": jobs_fairness.once,
    "quality": quality.accuracy,
    "classes": quality.classes,
    "nodes": jobs_traffic.nodes,
    "shared-nodes": jobs_traffic.shared_nodes,
    "sizes": jobs_traffic.mixed_sizes,
    "videos": jobs_traffic.videos,
    "sources": jobs_traffic.sources,
    "subsets": jobs_traffic.subsets,
    "first-batch": jobs_starting.first_batch,
    "resume": jobs_starting.compressed_resume,
    "counted": jobs_starting.counted,
    "format-costs": jobs_formats.costs,
    "format-columns": jobs_formats.columns,
    "format-nodes": jobs_formats.nodes,
    "format-start": jobs_formats.start,
    "tokenised": jobs_tokens.tokenised,
    "token-shares": jobs_tokens.fairness,
    "padding": jobs_buckets.padding,
}
JOBS = {
    **COUNTING_JOBS,
    "large": jobs_streaming.large,
    "small": jobs_streaming.small,
    "formats": jobs_formats.rates,
    "wire": jobs_streaming.wire,
    "trainers": jobs_streaming.trainers,
    "traffic": jobs_streaming.traffic,
    "requests": jobs_streaming.requests,
    "memory": jobs_streaming.memory,
    "index": jobs_streaming.index,
    "waiting": jobs_training.waiting,
    "fidelity": fidelity.measure,
    "images": jobs_training.images,
    "endurance": jobs_training.endurance,
    "compression": jobs_sources.compression,
    "latency": jobs_sources.latency,
    "far-start": jobs_stores.far_start,
    "resolves": jobs_stores.resolves,
    "https": jobs_node.https,
    "control-thread": jobs_node.control_thread,
    "lending": jobs_node.lending,
    "next": jobs_node.next_time,
    "stragglers": jobs_node.stragglers,
    "filters": jobs_images.filters,
    "views": jobs_images.views,
    "png": jobs_images.png,
    "tokens": jobs_tokens.rates,
    "token-peers": jobs_tokens.peers,
    "token-start": jobs_tokens.start,
    "buckets": jobs_buckets.costs,
    "throttling": jobs_sources.throttling,
    "soak": soak.measure,
    "scale": scale.measure,
    "peers": peers.compare,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="what to measure")
    add(
        "--counting",
        dest="jobs",
        action="store_const",
        const=list(COUNTING_JOBS),
        default=argparse.SUPPRESS,
        help="only the jobs that time nothing",
    )
    add("--gigabytes", nargs="+", type=float, default=[10, 140], help="sizes of the dataset")
    add("--peer-gigabytes", type=float, default=0.5, help="for webdataset")
    add("--chart", type=Path, default=Path("build/peers.svg"), help="where to draw the peers")
    add("--repeats", type=int, default=3, help="of a run under 50 GB; the median counts")
    add("--soak-minutes", type=float, default=15, help="of the run with all faults")
    add("--folder", type=Path, default=Path("build/corpus"), help="for about 18 GB of shards")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    print("| Job | shardfeed | Beside | Ratio |\n|---|---|---|---|")
    with Nginx(options.folder) as server, tempfile.TemporaryDirectory() as scratch:
        harness = Harness(options, server, Path(scratch))
        for job in options.jobs:
            for row in JOBS[job](harness):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
