"""Epochs, global batches and each rank's run of them."""

import itertools


class Batching:
    """For a class with `epoch_size` and stream(), which gives (place, key) of each sample.

    A global batch is sorted by the places, and then by position.
    """

    def epoch(self, epoch):
        n = self.epoch_size
        if n is None:
            return list(self.stream(epoch))
        return list(itertools.islice(self.stream(0), epoch * n, (epoch + 1) * n))

    def sorted_batch(self, samples, epoch, position):
        return sorted(samples, key=lambda sample: sample[0])

    def batches(self, batch_size, *, epoch=0, rank=0, world_size=1, tail="pad"):
        """Each batch as a list of (key, is a pad)."""
        samples, size = self.epoch(epoch), batch_size * world_size
        batches = []
        for first in range(0, len(samples), size):
            batch = self.sorted_batch(samples[first : first + size], epoch, first)
            keys = [name for _, name in batch]
            share, longer = divmod(len(keys), world_size)
            start = share * rank + min(rank, longer)
            run = [(name, False) for name in keys[start : start + share + (rank < longer)]]
            if tail == "pad" and 0 < longer <= rank:
                run.append((run[0][0] if run else keys[-1], True))
            if run and not (tail == "drop" and len(keys) < size):
                batches.append(run)
        return batches
