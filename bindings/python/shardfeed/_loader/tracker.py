"""Tracks a loader's position, and decides where its next iteration starts."""

from shardfeed._base.arguments import check_int
from shardfeed._feed.connection import ResumePoint, Step, log
from shardfeed._integrations.lightning import MISCOUNT, FitLoop
from shardfeed._native import Feed


class Sampler:
    """What loader.sampler returns. As in torch, the epoch applies when an iteration begins."""

    def __init__(self) -> None:
        self.epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = check_int("epoch", epoch, minimum=0, bits=64)


class PositionTracker:
    def __init__(self, point: ResumePoint, *, is_endless: bool) -> None:
        """`is_endless` says that epochs are stretches of one stream, as with epoch_size."""
        self.point = point  # after the batches that the trainer has received
        self.sampler = Sampler()
        self.iteration = object()  # a token: only the iterator that has it is still valid
        self._is_endless = is_endless

        self._start = point  # where the latest iteration began, or the target of a jump
        self._batches = 0  # handed over since _start
        self.resuming = False  # a state or seek() set _start, and at most one batch has followed
        self._restarts = False  # set_epoch() has asked for the current epoch again

        # Lightning's fit loop reads ahead and sets epochs late. See _integrations/lightning.py.
        self.latest_is_untrained = False  # the loop has fetched the latest batch, but not used it
        self._before_latest = point
        self._was_resumed = False  # a state or seek() has set the position at some time
        self._adopted_state: object = None
        self._warned_of_epochs = False

    def _start_at(self, point: ResumePoint) -> None:
        self.point = self._before_latest = self._start = point
        self._batches, self._restarts = 0, False

    def jump(self, point: ResumePoint, *, resuming: bool) -> None:
        self._start_at(point)
        self.resuming = resuming
        self._was_resumed |= resuming
        self.sampler.epoch = None
        self.iteration = object()

    def set_epoch(self, feed: Feed, epoch: int) -> None:
        self.sampler.epoch = None
        if epoch == self.point.epoch:
            self._restarts = True  # it applies later, since the running iteration may go on
        else:
            self.jump(ResumePoint(*feed.epoch_start(self.point, epoch)), resuming=False)

    def advance(self, step: Step, *, is_read_ahead: bool) -> None:
        before = self.point
        self._batches += 1
        if step.point.epoch != before.epoch:
            self._start_at(step.point)
        self.resuming &= self._batches == 1  # one batch may be just a peek
        self._restarts = False
        self._before_latest, self.point = before, step.point
        self.latest_is_untrained = is_read_ahead and step.samples > 0

    def trained_point(self, loop: FitLoop | None) -> ResumePoint:
        return self._before_latest if loop and self.latest_is_untrained else self.point

    def adopts_state_of(self, loop: FitLoop) -> bool:
        """Returns True once for each state that Lightning has in a checkpoint but will not load."""
        is_new = bool(loop.unloaded_state) and loop.unloaded_state is not self._adopted_state
        if is_new:
            self._adopted_state, self._was_resumed = loop.unloaded_state, False
        return is_new

    def go_to_start(self, feed: Feed, loop: FitLoop | None) -> None:
        """Move to where a new iteration starts, by the rules in Loader.__iter__(). A second call
        with no batch in between moves only if an epoch has been set meanwhile."""
        epoch, self.sampler.epoch = self.sampler.epoch, None
        if loop and self._was_resumed and loop.runs_whole_epochs:
            self._start_at(self.trained_point(loop))
            self._check_count_of(loop)
            return
        if loop:
            epoch = loop.epoch
        elif epoch is None and self._restarts:
            epoch = self.point.epoch

        self.resuming &= epoch in (None, self.point.epoch)
        if epoch is not None and not self.resuming:
            self._start_at(ResumePoint(*feed.epoch_start(self.point, epoch)))
        elif self._batches < 2:
            self._start_at(self._start)
        elif self._is_endless:
            self._start_at(self.point)
        else:
            self._start_at(ResumePoint(*feed.epoch_start(self.point, self.point.epoch + 1)))

    def _check_count_of(self, loop: FitLoop) -> None:
        if loop.limits_epochs and loop.epoch > self.point.epoch and not self._warned_of_epochs:
            self._warned_of_epochs = True
            log.warning(MISCOUNT, loop.epoch, self.point.epoch)
