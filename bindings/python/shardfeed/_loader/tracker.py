"""Where a loader stands, and where its next iteration starts."""

from shardfeed._base.arguments import check_int
from shardfeed._feed.connection import ResumePoint, Step, log
from shardfeed._integrations.lightning import MISCOUNT, FitLoop
from shardfeed._native import Feed


class Sampler:
    """As with torch's samplers, the epoch holds from the next iteration that begins."""

    def __init__(self) -> None:
        self.epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = check_int("epoch", epoch, least=0, bits=64)


class Cursor:
    def __init__(self, place: ResumePoint, *, is_endless: bool) -> None:
        """`is_endless` says that epochs are stretches of one stream, as with epoch_size."""
        self.place = place  # after the batches handed over
        self.sampler = Sampler()
        self.iteration = object()  # stands for the one iterator that may go on
        self._is_endless = is_endless

        self._start = place  # of the latest iteration, or of the next one after a jump
        self._batches = 0  # handed over since then
        self.resuming = False  # the start comes from a state or seek(), and is not left yet
        self._restarts = False  # set_epoch() has asked for the current epoch again

        # For Lightning.
        self.latest_is_untrained = False
        self._before_latest = place
        self._was_placed = False  # by a state or seek(), at any time
        self._adopted_state: object = None
        self._warned_of_epochs = False

    def _start_at(self, place: ResumePoint) -> None:
        self.place = self._before_latest = self._start = place
        self._batches, self._restarts = 0, False

    def jump(self, place: ResumePoint, *, resuming: bool) -> None:
        self._start_at(place)
        self.resuming = resuming
        self._was_placed |= resuming
        self.sampler.epoch = None
        self.iteration = object()

    def set_epoch(self, feed: Feed, epoch: int) -> None:
        self.sampler.epoch = None
        if epoch == self.place.epoch:
            self._restarts = True  # not yet, since the running iteration may go on
        else:
            self.jump(ResumePoint(*feed.epoch_start(self.place, epoch)), resuming=False)

    def advance(self, step: Step, *, is_read_ahead: bool) -> None:
        before = self.place
        self._batches += 1
        if step.place.epoch != before.epoch:
            self._start_at(step.place)
        self.resuming &= self._batches == 1  # one batch may be just a peek
        self._restarts = False
        self._before_latest, self.place = before, step.place
        self.latest_is_untrained = is_read_ahead and step.samples > 0

    def place_trained(self, loop: FitLoop | None) -> ResumePoint:
        return self._before_latest if loop and self.latest_is_untrained else self.place

    def adopts_state_of(self, loop: FitLoop) -> bool:
        """True once for each state that the loop has and will not load."""
        is_new = bool(loop.unloaded_state) and loop.unloaded_state is not self._adopted_state
        if is_new:
            self._adopted_state, self._was_placed = loop.unloaded_state, False
        return is_new

    def go_to_start(self, feed: Feed, loop: FitLoop | None) -> None:
        """Calling this again, with no batch in between, changes nothing by itself."""
        epoch, self.sampler.epoch = self.sampler.epoch, None
        if loop and self._was_placed and loop.runs_whole_epochs:
            self._start_at(self.place_trained(loop))
            self._check_count_of(loop)
            return
        if loop:
            epoch = loop.epoch
        elif epoch is None and self._restarts:
            epoch = self.place.epoch

        self.resuming &= epoch in (None, self.place.epoch)
        if epoch is not None and not self.resuming:
            self._start_at(ResumePoint(*feed.epoch_start(self.place, epoch)))
        elif self._batches < 2:
            self._start_at(self._start)
        elif self._is_endless:
            self._start_at(self.place)
        else:
            self._start_at(ResumePoint(*feed.epoch_start(self.place, self.place.epoch + 1)))

    def _check_count_of(self, loop: FitLoop) -> None:
        if loop.limits_epochs and loop.epoch > self.place.epoch and not self._warned_of_epochs:
            self._warned_of_epochs = True
            log.warning(MISCOUNT, loop.epoch, self.place.epoch)
