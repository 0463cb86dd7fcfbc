"""How raw samples become a batch: decode, transform, substitute and collate. The same code runs
in a worker or in the trainer, and its result depends on nothing but the task."""

import contextlib
import copy
import traceback
from collections.abc import Callable, Generator, Iterator, MutableMapping, Sequence
from typing import Any

from shardfeed._codecs.decoders import Decoders
from shardfeed._codecs.media import Media
from shardfeed._feed.connection import Sample
from shardfeed._image.stage import ImageError, ImageStage, MissingImageError
from shardfeed._native import Error
from shardfeed._pipeline.collate import Collator, WholeList
from shardfeed._pipeline.drops import ADVICE
from shardfeed._pipeline.generators import Generators
from shardfeed._pipeline.tasks import Neighbor, Outcome, Samples, Task

Transform = Callable[[dict[str, Any]], Any]
CollateFn = Callable[[list[Any]], Any]


def _summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def explain(where: str, stage: str, error: BaseException) -> str:
    """Returns an error's message. It includes the traceback, which a worker cannot pickle."""
    if isinstance(error, Error | ImageError):
        return f"{where}: {stage}: {error}"
    trace = "".join(traceback.format_exception(error))
    return f"{where}: {stage} raised {_summary(error)}\n\n{trace}"


class BatchBuilder:
    def __init__(
        self,
        *,
        seed: int,
        decoders: Decoders | None,
        images: Sequence[ImageStage],
        transform: Transform | None,
        collate_fn: CollateFn | None,
        skip_errors: bool,
        collates: bool = True,
    ) -> None:
        """`images` has no stage, one, or one for each bucket."""
        self._decoders = decoders
        self._stages = images
        self.images = images[0] if images else None  # all have the same fields and names
        self._transform = transform
        self._collate_fn = collate_fn
        self._skip_errors = skip_errors
        functions = [function for function in (transform, collate_fn) if function is not None]
        self._generators = Generators(seed, functions) if functions else None
        self.runs_in_threads = bool(images) and self._generators is None
        self.collator = Collator() if collates and collate_fn is None else None

    def images_of(self, task: Task) -> ImageStage:
        return self._stages[task.bucket if len(self._stages) > 1 else 0]

    def feed_settings(self) -> dict[str, Any]:
        """Has the extension mark what decoding and collation have to find in a row."""
        settings: dict[str, Any] = {"list_type": WholeList} if self.collator else {}
        if self._decoders and self._decoders.reads_media:
            settings["media_type"] = Media
        return settings

    def preserving_generators(self) -> contextlib.AbstractContextManager[None]:
        return self._generators.borrowed() if self._generators else contextlib.nullcontext()

    def make(self, samples: Samples) -> Iterator[Outcome]:
        """Yields the batch's outcome. Before that it may yield outcomes that want a neighbor: the
        caller then renews `samples` with that neighbor, and resumes the generator."""
        outcome = Outcome()
        values, positions, first_reason, has_rows = [], [], "", False
        try:
            for index in range(samples.task.count):
                sample = samples.begin_own(index)
                value, reason = self._process(sample, samples, index)
                values.append(_with_pad_flag(value, sample.pad))
                positions.append(sample.position)
                first_reason, has_rows = first_reason or reason, has_rows or sample.is_row
                if value is None and not sample.pad:
                    outcome.drops.append(reason)
            if first_reason:
                outcome.steps_searched = yield from self._fill_gaps(
                    values, positions, samples, first_reason
                )
            outcome.batch = self._collate(values, samples, positions[0], has_rows)
            if (
                samples.task.bucket >= 0
                and self.collator
                and isinstance(outcome.batch, MutableMapping)
            ):
                outcome.batch["__bucket__"] = samples.task.bucket
        except Error as error:
            outcome = Outcome(failure=str(error), cause=error.__cause__)
        yield outcome

    def _fill_gaps(
        self, values: list[Any], positions: list[int], samples: Samples, example: str
    ) -> Generator[Outcome, None, int]:
        """Put a substitute in each dropped sample's slot. Returns how many steps away the furthest
        candidate was."""
        steps = 0
        search = samples.search([row for row, value in enumerate(values) if value is None])
        while candidate := search.candidate():
            gap, step, rank, row = candidate
            indexes = samples.indexes_of(Neighbor(step, rank))
            if indexes is None:
                yield Outcome(wanted=Neighbor(step, rank))
            elif not indexes:
                search.settle(None)
            else:
                values[gap] = _with_pad_flag(
                    self._as_pad(samples, indexes[row], positions[gap]), True
                )
                search.settle(values[gap] is not None)
                steps = max(steps, abs(step))
        if any(value is None for value in values):
            raise Error(
                f"all {search.tried()} samples that could take a dropped one's place were dropped "
                f"too, as was {example}. {ADVICE}"
            )
        return steps

    def _as_pad(self, samples: Samples, index: int, position: int) -> Any:
        """A candidate's value in the slot at `position`, or None if its own step drops it."""
        try:
            sample = samples.begin(index)
            in_slot = sample._replace(pad=True, position=position)
            own = _with_pad_flag(
                self._process(in_slot if self._transform is None else sample, samples)[0], True
            )
        except Error as error:
            if isinstance(error.__cause__, MemoryError):
                raise
            return None  # the error is raised when the candidate's own step is made
        if own is None or self._transform is None:
            return own
        # The transform should see __pad__, so that it can pass it on, and this slot's seeds. But a
        # random filter drops every sample with those seeds, and some filters drop all pads. So try
        # both, then only __pad__, and then take the value from the candidate's own step.
        for attempt in (in_slot, sample._replace(pad=True)):
            if (value := self._process(attempt, samples)[0]) is not None:
                return value
        return own

    def _process(self, sample: Sample, samples: Samples, row: int | None = None) -> tuple[Any, str]:
        """Returns the sample as collation takes it, or None and the reason for dropping it. `row`
        is None for a substitute."""
        if sample.damage:
            return None, sample.damage
        value: Any = {"__key__": sample.key, "__pad__": sample.pad}
        if samples.task.bucket >= 0:
            value["__bucket__"] = samples.task.bucket
        decoding = None
        try:
            if self.images:
                decoding = self.images.fields[0]
                value.update(self._views(sample, samples, row))
            decoders = self._decoders
            for name, decoding, data in sample.fields:
                value[name] = (
                    decoders.decode(name, decoding, data, sample.is_row) if decoders else data
                )
            decoding = None
            if self._transform is not None and self._generators:
                self._generators.seed(samples.task.epoch, sample.position)
                value = self._transform(value)
        except Exception as error:
            decoding = error.field if isinstance(error, ImageError) else decoding
            stage = "the transform" if decoding is None else f"decoding {decoding!r}"
            # These errors are not the sample's fault, so skipping it would hide the real problem.
            if not self._skip_errors or isinstance(error, Error | ImportError | MemoryError):
                raise Error(explain(samples.describe(sample), stage, error)) from error
            return None, f"{samples.describe(sample)}: {stage} raised {_summary(error)}"
        if value is None:
            return None, f"{samples.describe(sample)}: the transform returned None"
        return value, ""

    def _views(self, sample: Sample, samples: Samples, row: int | None) -> dict[str, Any]:
        """Returns each view's pixels, or just the row if the batch's tensors have them already."""
        stage = self.images_of(samples.task)
        for field, file in zip(stage.fields, sample.images, strict=True):
            if file is None:
                others = [
                    *(
                        f
                        for f, file in zip(stage.fields, sample.images, strict=True)
                        if file is not None
                    ),
                    *(name for name, _, _ in sample.fields),
                ]
                raise MissingImageError(
                    f"the sample has only {', '.join(others)}; "
                    'Dataset(fields=..., on_missing_field="skip") leaves such samples out',
                    field,
                )
            if isinstance(file, str):
                raise ImageError(file, field)
        for name, _, _ in sample.fields:
            if name in stage.names:
                raise Error(f"the sample has a field {name!r}, so no Image can have that name")
        if not samples.images or row is None:
            return stage.decode_one(sample, samples.task.epoch)
        if failure := samples.images.failures.get(row):
            raise failure
        return dict.fromkeys(stage.names, row)

    def _collate(self, values: list[Any], samples: Samples, position: int, has_rows: bool) -> Any:
        samples.begin_collating()
        try:
            if self.collator and self.images and samples.images:
                for name, pixels in samples.images.pixels.items():
                    for row, value in enumerate(values):
                        if not isinstance(value[name], int):  # a substitute
                            pixels[row], value[name] = value[name], row
                return self.collator(values, may_be_ragged=has_rows) | samples.images.pixels
            if self.collator:
                return self.collator(values, may_be_ragged=has_rows)
            assert self._collate_fn is not None and self._generators
            self._generators.seed(samples.task.epoch, position, for_batch=True)
            return self._collate_fn(values)
        except Exception as error:
            raise Error(explain(samples.describe_batch(), "collation", error)) from error


def _with_pad_flag(value: Any, pad: bool) -> Any:
    if isinstance(value, MutableMapping) and value.get("__pad__") is not pad:
        value = copy.copy(value)  # the transform may return the same dict again
        value["__pad__"] = pad
    return value
