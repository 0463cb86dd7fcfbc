"""The comparison with other loaders: its jobs, its table and its chart."""

import dataclasses
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.corpus import IMAGES, LARGE, SMALL, Corpus, Shards
from bench.harness import MIB, Harness, Report, Row, bring_into_page_cache
from bench.readers import Work


@dataclass(frozen=True)
class Entrant:
    label: str
    reader: str
    source: str  # "HTTP", "local", "converted" or "memory"
    gigabytes: float  # slower ones read less, so that each run takes about as long
    workers: int = 2
    with_pillow: bool = False
    interpolation: str = "bilinear"
    has_ten_views: bool = False


@dataclass(frozen=True)
class Job:
    title: str
    corpus: Corpus
    batch_size: int
    entrants: list[Entrant]


def python_peers(
    litdata: float, mosaic: float, others: float, litdata_workers: int
) -> list[Entrant]:
    return [
        Entrant("LitData", "litdata", "converted", litdata, litdata_workers),
        Entrant("Mosaic streaming", "mosaic", "converted", mosaic),
        Entrant("webdataset", "webdataset", "HTTP", others),
        Entrant("Hugging Face datasets", "datasets", "HTTP", others),
    ]


JOBS = [
    Job(
        "JPEG to a random crop of 224 by 224",
        IMAGES,
        64,
        [
            Entrant("shardfeed", "shardfeed", "HTTP", 4),
            Entrant("DALI", "dali", "local", 0.5),
            *python_peers(0.5, 0.5, 0.5, 2),
            Entrant("webdataset with Pillow", "webdataset", "HTTP", 0.4, with_pillow=True),
            Entrant("limit: decoding alone", "decoding_alone", "memory", 0.5),
        ],
    ),
    Job(
        "105 kB samples",
        LARGE,
        64,
        [
            Entrant("`shardfeed bench`", "shardfeed_bench", "local", 40),
            Entrant("shardfeed", "shardfeed", "HTTP", 20),
            Entrant("DALI", "dali", "local", 40),
            *python_peers(5, 2, 1, 0),
        ],
    ),
    Job(
        "1 kB samples",
        SMALL,
        256,
        [
            Entrant("shardfeed", "shardfeed", "HTTP", 25),
            Entrant("DALI", "dali", "local", 5),
            *python_peers(2.5, 0.25, 0.15, 0),
        ],
    ),
]


def places_of(harness: Harness, entrant: Entrant, shards: Shards) -> list[str]:
    folder = harness.options.folder.resolve() / shards.corpus.name
    if entrant.reader in ("mosaic", "litdata", "dali") and not (folder / entrant.reader).exists():
        command = [
            sys.executable,
            "-m",
            "bench.convert",
            entrant.reader,
            folder,
            shards.corpus.field,
        ]
        subprocess.run(command, stdout=sys.stderr, check=True)
    if entrant.source == "converted":
        return [str(folder / entrant.reader)]
    base = f"{harness.server.url}/{folder.name}" if entrant.source == "HTTP" else folder
    return [f"{base}/{i:05d}.tar" for i in range(shards.count)]


def run_once(harness: Harness, job: Job, entrant: Entrant) -> Report:
    shards = harness.shards(job.corpus, entrant.gigabytes)
    places = places_of(harness, entrant, shards)
    work = Work(
        places,
        job.corpus.field,
        job.batch_size,
        job.corpus is IMAGES,
        shards.samples,
        entrant.workers,
        entrant.with_pillow,
        entrant.interpolation,
        entrant.has_ten_views,
    )
    if entrant.source == "converted":
        bring_into_page_cache(Path(places[0]).iterdir())
    command = [sys.executable, "-m", "bench.meter", entrant.reader]
    (output,) = harness.run(command, stdin=json.dumps(dataclasses.asdict(work)))
    report, requests = json.loads(output.splitlines()[-1]), harness.server.take_requests()
    if not 0 <= report["samples"] - shards.samples < job.batch_size:
        raise SystemExit(f"{entrant.label} gave {report['samples']} of {shards.samples} samples")
    return report | {
        "rate": report["samples"] / report["seconds"],
        "bytes": sum(request.body_bytes for request in requests),
        "requests": len(requests),
    }


def medians_of(harness: Harness, job: Job) -> list[Report]:
    """The entrants take turns, so that a slow spell hits all of them."""
    harness.shards(job.corpus, 2)  # all distinct shards, before any is converted
    rounds = [
        [run_once(harness, job, entrant) for entrant in job.entrants]
        for _ in range(harness.options.repeats)
    ]
    return [
        {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]


def cells(entrant: Entrant, report: Report) -> Row:
    is_remote = entrant.source == "HTTP"
    has_batches = entrant.reader not in ("shardfeed_bench", "decoding_alone")
    return (
        entrant.label,
        entrant.source,
        f"{report['rate']:,.0f}",
        f"{report['samples']:,.0f}",
        f"{report['cpu_seconds']:.1f}",
        f"{report['peak_bytes'] / MIB:,.0f}",
        f"{report['first_seconds']:.2f}" * has_batches,
        f"{report['bytes'] / 1e9:.2f}" * is_remote,
        f"{report['requests']:,.0f}" * is_remote,
    )


def draw(results: list[list[Report]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(7.5, 6), layout="constrained")
    for axes, job, reports in zip(figure.subplots(len(JOBS)), JOBS, results, strict=True):
        names = [f"{e.label.strip('`')}, {e.source}" for e in job.entrants]
        colours = ["#1f6feb" if "shardfeed" in name else "#9aa4af" for name in names]
        bars = axes.barh(names, [report["rate"] for report in reports], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set_title(f"{job.title}: samples a second", loc="left")
        axes.set(xticks=[], xmargin=0.12, frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    figure.savefig(path, metadata={"Date": None})


def compare(harness: Harness) -> Iterator[Row]:
    print(
        "\n| Loader | Reads | Samples/s | Samples | CPU s | Peak MiB | First batch, s | GB sent "
        "| Requests |"
    )
    print("|---|---|" + "--:|" * 7)
    results = []
    for job in JOBS:
        results.append(medians_of(harness, job))
        yield f"**{job.title}**", *[""] * 8
        yield from map(cells, job.entrants, results[-1])
        if job.corpus is not IMAGES:
            shards = harness.shards(job.corpus, 10)
            (rate,) = harness.medians(shards, harness.bare_rate)
            samples = rate * shards.samples / shards.total_bytes
            yield "limit: bare receive loop", "HTTP", f"{samples:,.0f}", *[""] * 6
    draw(results, harness.options.chart)
