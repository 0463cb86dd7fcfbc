"""Turns the Loader's arguments about a batch's form into the stages that make it."""

from collections.abc import Mapping
from typing import Any

from shardfeed._base.arguments import c_string, check_bool, choice, function
from shardfeed._base.optional import require_module
from shardfeed._codecs.decoders import KINDS, Decoders
from shardfeed._feed.connection import Connection
from shardfeed._image.settings import Image
from shardfeed._image.stage import stages_for
from shardfeed._loader.raw_batches import RawBatches
from shardfeed._native import Error
from shardfeed._pipeline.batch_builder import BatchBuilder
from shardfeed._pipeline.delivery import Destination, check_device
from shardfeed._pipeline.pipeline import Pipeline, batches_ahead
from shardfeed._sources.buckets import Buckets
from shardfeed._sources.curriculum import Curriculum
from shardfeed._sources.dataset import Dataset
from shardfeed._sources.mix import Mix
from shardfeed._tokens.batches import TokenBatches, tasks_ahead
from shardfeed._tokens.builder import TokenBuilder
from shardfeed._tokens.settings import Tokens
from shardfeed._workers.setup import WorkerSettings

Batches = RawBatches | Pipeline | TokenBatches


class Stages:
    """The arguments are the Loader's, and are checked here."""

    def __init__(
        self,
        workers: WorkerSettings,
        *,
        decode: Any,
        allow_pickle: Any,
        image: Any,
        transform: Any,
        collate_fn: Any,
        tokens: Any,
        buckets: Any,
        pin_memory: Any,
        device: Any,
        copy: Any,
        skips: bool,
    ) -> None:
        transform, collate_fn = function("transform", transform), function("collate_fn", collate_fn)
        views = [] if image is None else list(image) if isinstance(image, list | tuple) else [image]
        if not all(isinstance(view, Image) for view in views):
            raise Error(f"image must be a shardfeed.Image, a list of them or None, not {image!r}")
        for name, value, kind in (("tokens", tokens, Tokens), ("buckets", buckets, Buckets)):
            if not isinstance(value, kind | None):
                raise Error(f"{name} must be a shardfeed.{kind.__name__} or None, not {value!r}")
        if tokens and (views or collate_fn or buckets):
            raise Error(
                "tokens makes whole batches, so it does not go with image, collate_fn or buckets"
            )
        self._workers, self._decode, self._buckets = workers, decode, buckets
        self._destination = _destination_for(check_bool("pin_memory", pin_memory), device)
        self._has_transform = transform is not None

        decoders = _decoders_for(decode, allow_pickle, keeps_lists_whole=collate_fn is None)
        common = {"seed": workers.seed, "transform": transform, "skip_errors": skips}
        has_functions = transform is not None or collate_fn is not None
        # As uint8, a quarter of the bytes cross the bus. The user's functions must get the floats.
        later = device is not None and not has_functions
        images = stages_for(views, workers.seed, buckets, normalises_later=later) if views else []
        self._builder: BatchBuilder | None = None  # None if no Python code runs on the samples
        if tokens:
            self._builder = TokenBuilder(tokens, decoders=decoders, **common)
        elif decoders or views or has_functions or device is not None:
            self._builder = BatchBuilder(
                decoders=decoders, images=images, collate_fn=collate_fn, **common
            )
        if images and self._destination:
            self._destination = self._destination._replace(finish=images[0].normalise)
        self._copies = check_bool("copy", copy)
        if self._builder and not self._copies:
            raise Error(
                "copy=False lends raw fields to the trainer, so it does not go with decode, image, "
                "transform, collate_fn, tokens or device"
            )

    def _adapt(self, dataset: Dataset) -> Dataset:
        if self._buckets:
            return dataset._with_buckets(self._buckets)
        if isinstance(self._builder, TokenBuilder) and not self._has_transform:
            return dataset._with_first_field(self._builder.tokens._field)
        return dataset._checked()

    def feed_settings(self, source: Dataset | Mix | Curriculum) -> dict[str, Any]:
        settings, builder = source._feed_settings(self._adapt), self._builder
        if isinstance(self._decode, Mapping):
            _check_decoded_names(self._decode, settings["datasets"])
        if not builder:
            return settings
        settings |= builder.feed_settings()
        if isinstance(builder, TokenBuilder):
            return settings | {
                "token_length": builder.tokens._length,
                "token_key": builder.tokens._key,
                "held_batches": tasks_ahead(builder, self._workers),
            }
        if builder.images:
            fields = (c_string("an image's field", field) for field in builder.images.fields)
            settings["image_fields"] = tuple(fields)
        return settings | {"held_batches": batches_ahead(builder, self._workers)}

    def batches_of(self, connection: Connection, rank: int) -> Batches:
        builder, workers, destination = self._builder, self._workers, self._destination
        if isinstance(builder, TokenBuilder):
            return TokenBatches(connection, builder, rank, workers=workers, destination=destination)
        if builder:
            return Pipeline(connection, builder, rank, workers=workers, destination=destination)
        return RawBatches(connection, copies=self._copies)


def _decoders_for(decode: Any, allow_pickle: Any, *, keeps_lists_whole: bool) -> Decoders | None:
    if not isinstance(decode, Mapping):
        choice("decode", decode, (None, False, True, *KINDS))
    allow_pickle = check_bool("allow_pickle", allow_pickle)
    if not isinstance(decode, Mapping) and not decode:
        return None
    return Decoders(decode, allow_pickle=allow_pickle, keeps_lists_whole=keeps_lists_whole)


def _check_decoded_names(decode: Mapping[str, Any], datasets: Any) -> None:
    """Only datasets with `fields` say beforehand what their samples have."""
    selections = [names for _, _, names, *_ in datasets]
    known = dict.fromkeys(name for names in selections for name in names)
    for name in decode:
        if all(selections) and name not in known:
            given = ", ".join(map(repr, known))
            raise Error(f"decode names the field {name!r}, but fields gives only {given}")


def _destination_for(pin_memory: bool, device: Any) -> Destination | None:
    if device is not None:
        torch = require_module("torch", "device")
        return Destination(torch, check_device(torch, device))
    return Destination(require_module("torch", "pin_memory")) if pin_memory else None
