"""How borrowed documents become ids. It runs in a worker, or in the trainer if there is none."""

import array
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardfeed._codecs.decoders import Decoders
from shardfeed._feed.connection import Sample
from shardfeed._native import Error
from shardfeed._pipeline.batch_builder import BatchBuilder, Transform, explain
from shardfeed._pipeline.tasks import Outcome, Samples
from shardfeed._tokens.settings import Tokens

# A tokenizer takes a hundred times a text's size in memory, and holds up its lane meanwhile.
MAX_CHARACTERS = 2**24


class TokenBuilder(BatchBuilder):
    """Its outcome's batch is the ids of all documents, and each one's number of them, as bytes."""

    def __init__(
        self,
        tokens: Tokens,
        *,
        seed: int,
        decoders: Decoders | None,
        transform: Transform | None,
        skip_errors: bool,
    ) -> None:
        super().__init__(
            seed=seed,
            decoders=decoders,
            images=(),
            transform=transform,
            collate_fn=None,
            skip_errors=skip_errors,
            collates=False,
        )
        self.tokens = tokens
        # Ids that need no Python code are read from the arena by the packer itself.
        self.is_needed = bool(tokens._tokenizer or decoders or transform)
        self._trainer = os.getpid()

    def make(self, samples: Samples) -> Iterator[Outcome]:
        if os.getpid() != self._trainer:  # the workers share the cores between them
            os.environ["TOKENIZERS_PARALLELISM"] = "false"
        outcome = Outcome()
        try:
            own = [self._document(samples, row, outcome) for row in range(samples.task.count)]
            samples.begin_collating()
            outcome.batch = self._joined(self._ids_of(own, samples, outcome), samples)
        except Error as error:
            outcome = Outcome(failure=str(error), cause=error.__cause__)
        yield outcome

    def _document(self, samples: Samples, row: int, outcome: Outcome) -> Any:
        """Returns its text or its ids, or None if it adds nothing."""
        sample, field = samples.begin_own(row), self.tokens._field
        value, reason = self._process(sample, samples)
        if reason:
            outcome.drops.append(reason)
            return None
        if isinstance(value, Mapping):
            if field not in value:
                raise Error(f"{samples.describe(sample)}: has no field {field!r} for its tokens")
            value = value[field]
        if value is None or not self.tokens._tokenizer:
            return value
        if not isinstance(value, str | bytes):
            raise Error(
                f"{samples.describe(sample)}: a tokenizer needs text, but {field!r} is of the "
                f"type {type(value).__name__}"
            )
        try:
            text = value if isinstance(value, str) else value.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            return self._reject(samples, sample, outcome, f"{field!r} is not UTF-8: {error}")
        if len(text) > MAX_CHARACTERS:
            reason = f"has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
            return self._reject(samples, sample, outcome, reason)
        return text or None

    def _reject(self, samples: Samples, sample: Sample, outcome: Outcome, reason: str) -> None:
        message = f"{samples.describe(sample)}: {reason}"
        if not self._skip_errors:
            raise Error(f'{message}; on_error="skip" leaves such documents out')
        outcome.drops.append(message)

    def _ids_of(self, documents: list[Any], samples: Samples, outcome: Outcome) -> list[Any]:
        tokenizer = self.tokens._tokenizer
        if not tokenizer:
            return documents
        try:
            ids = iter(tokenizer.encode([text for text in documents if text]))
        except Exception:  # one at a time, to find the document that is at fault
            return [self._encode_one(*each, samples, outcome) for each in enumerate(documents)]
        return [text and next(ids) for text in documents]

    def _encode_one(
        self, row: int, text: str | None, samples: Samples, outcome: Outcome
    ) -> Sequence[int] | None:
        assert self.tokens._tokenizer
        try:
            return self.tokens._tokenizer.encode([text])[0] if text else None
        except Exception as error:
            message = explain(samples.describe(samples.begin(row)), "the tokenizer", error)
            if not self._skip_errors or isinstance(error, ImportError | MemoryError):
                raise Error(message) from error
            outcome.drops.append(message.splitlines()[0])
            return None

    def _joined(self, documents: list[Any], samples: Samples) -> tuple[bytes, bytes]:
        ids, lengths = array.array("i"), array.array("I")
        for row, own in enumerate(documents):
            before = len(ids)
            try:
                if isinstance(own, bytes) and not self.tokens._tokenizer:
                    raise TypeError("these are a file's bytes; pass decode=True")
                if own is not None:
                    ids.fromlist(own.tolist() if hasattr(own, "tolist") else list(own))
            except (TypeError, OverflowError) as error:
                where = samples.describe(samples.begin(row))
                raise Error(f"{where}: its ids must be a list of integers: {error}") from error
            lengths.append(len(ids) - before)
        return ids.tobytes(), lengths.tobytes()
