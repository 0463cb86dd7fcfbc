"""How raw samples become a batch: decode, transform, refill and collate. The same code runs in a
worker or in the trainer, and its result depends on nothing but the task."""

import contextlib
import copy
import itertools
import traceback
from collections.abc import Callable, MutableMapping
from typing import Any

from shardfeed._collate import Collator
from shardfeed._decoders import Decoders
from shardfeed._generators import Generators
from shardfeed._image_stage import ImageError, ImageStage
from shardfeed._link import Sample
from shardfeed._native import Error
from shardfeed._tasks import Outcome, Samples, Task

Transform = Callable[[dict[str, Any]], Any]
CollateFn = Callable[[list[Any]], Any]


def _summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def explain(where: str, stage: str, error: BaseException) -> str:
    """The traceback is part of the text, since it cannot leave a worker otherwise."""
    if isinstance(error, Error | ImageError):
        return f"{where}: {stage}: {error}"
    trace = "".join(traceback.format_exception(error))
    return f"{where}: {stage} raised {_summary(error)}\n\n{trace}"


class Recipe:
    def __init__(
        self,
        *,
        seed: int,
        decoders: Decoders | None,
        images: ImageStage | None,
        transform: Transform | None,
        collate_fn: CollateFn | None,
        skip_errors: bool,
    ) -> None:
        self._decoders = decoders
        self.images = images
        self._transform = transform
        self._collate_fn = collate_fn
        self._skip_errors = skip_errors
        functions = [function for function in (transform, collate_fn) if function is not None]
        self._generators = Generators(seed, functions) if functions else None
        self.runs_in_threads = images is not None and self._generators is None
        self.collator = Collator() if collate_fn is None else None
        self.may_drop = transform is not None or skip_errors

    def sparing_generators(self) -> contextlib.AbstractContextManager[None]:
        return self._generators.borrowed() if self._generators else contextlib.nullcontext()

    def make(self, task: Task, samples: Samples) -> Outcome:
        outcome = Outcome(position=task.position)
        try:
            if task.donor:
                outcome.first_good = 0
                values = [self._repeat(samples, 0, task.donor.epoch) for _ in range(task.count)]
            else:
                values = self._process_all(task, samples, outcome)
            if outcome.first_good is not None:
                outcome.batch = self._collate(values, samples, task.epoch, outcome.position)
        except Error as error:
            return Outcome(failure=str(error), cause=error.__cause__)
        return outcome

    def _process_all(self, task: Task, samples: Samples, outcome: Outcome) -> list[Any]:
        values = []
        for index in range(task.count):
            sample = samples.begin(index)
            if index == 0:
                outcome.position = sample.position
            value, reason = self._process(sample, index, task.epoch, samples)
            values.append(_marked(value, sample.pad))
            if value is None and not sample.pad:
                outcome.drops.append(reason)

        good = [index for index, value in enumerate(values) if value is not None]
        if good:
            outcome.first_good = good[0]
            gaps = [index for index, value in enumerate(values) if value is None]
            for gap, donor in zip(gaps, itertools.cycle(good)):
                values[gap] = self._repeat(samples, donor, task.epoch)
        return values

    def _repeat(self, samples: Samples, index: int, epoch: int) -> Any:
        """The transform runs again, so that one which returns a tuple can pass the mark on."""
        sample = samples.begin(index)
        for pad in (True, False):  # the slot must be filled even if the transform drops all pads
            value, reason = self._process(sample._replace(pad=pad), index, epoch, samples)
            if value is not None:
                return _marked(value, True)
        raise Error(f"{reason}, though the same sample passed before; a batch needs it as a pad")

    def _process(self, sample: Sample, index: int, epoch: int, samples: Samples) -> tuple[Any, str]:
        """The sample as collation takes it; or None, and why it is dropped."""
        value: Any = {"__key__": sample.key, "__pad__": sample.pad}
        decoding = None
        try:
            fields = sample.fields
            if self.images:
                decoding = self.images.name
                encoded, fields = self.images.split(sample)
                value[decoding] = self._image(encoded, sample, index, epoch, samples)
            for name, decoding, data in fields:
                value[name] = self._decoders.decode(decoding, data) if self._decoders else data
            decoding = None
            if self._transform is not None and self._generators:
                self._generators.seed(epoch, sample.position)
                value = self._transform(value)
        except Exception as error:
            stage = "the transform" if decoding is None else f"decoding {decoding!r}"
            # These say nothing about the sample, and skipping would hide the real fault.
            if not self._skip_errors or isinstance(error, Error | ImportError | MemoryError):
                raise Error(explain(samples.describe(sample), stage, error)) from error
            return None, f"{samples.describe(sample)}: {stage} raised {_summary(error)}"
        if value is None:
            return None, f"{samples.describe(sample)}: the transform returned None"
        return value, ""

    def _image(
        self, data: bytes | None, sample: Sample, index: int, epoch: int, samples: Samples
    ) -> Any:
        """Its pixels; or its row, if the batch's are decoded already."""
        assert self.images
        if data is None:
            raise Error(
                f"the sample has only {', '.join(name for name, _, _ in sample.fields)}; "
                'Dataset(fields=..., on_missing_field="skip") leaves such samples out'
            )
        if not samples.rendered:
            return self.images.render_one(data, epoch, sample.position)
        if reason := samples.rendered.reasons[index]:
            raise ImageError(reason)
        return index

    def _collate(self, values: list[Any], samples: Samples, epoch: int, position: int) -> Any:
        samples.begin_collating()
        try:
            if self.collator and self.images and samples.rendered:
                pixels, name = samples.rendered.pixels, self.images.name
                for row, value in enumerate(values):
                    if value[name] != row:
                        pixels[row] = pixels[value[name]]
                return self.collator(values) | {name: pixels}
            if self.collator:
                return self.collator(values)
            assert self._collate_fn is not None and self._generators
            self._generators.seed(epoch, position, for_batch=True)
            return self._collate_fn(values)
        except Exception as error:
            raise Error(explain(samples.describe_batch(), "collation", error)) from error


def _marked(value: Any, pad: bool) -> Any:
    if isinstance(value, MutableMapping) and value.get("__pad__") is not pad:
        value = copy.copy(value)  # the transform may return the same dict again
        value["__pad__"] = pad
    return value
