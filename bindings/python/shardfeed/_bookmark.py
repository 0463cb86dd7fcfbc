"""Where a loader stands, and where its next iteration starts."""

from shardfeed._lightning import MISCOUNT, FitLoop
from shardfeed._link import Place, Step, log
from shardfeed._native import Feed
from shardfeed._settings import whole

_REPLAY = (
    "epoch %d was left after %d samples and now starts again, with the same batches; to go on, "
    "keep the iterator, or call set_epoch(), or set epoch_size"
)


class Sampler:
    """As with torch's samplers, the epoch holds from the next iteration that begins."""

    def __init__(self) -> None:
        self.epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = whole("epoch", epoch, least=0, bits=64)


class Bookmark:
    def __init__(self, place: Place, *, is_shuffled: bool) -> None:
        self.place = place  # after the batches handed over
        self.sampler = Sampler()
        self.iteration = object()  # stands for the one iterator that may go on
        self._resuming = False  # the next iteration keeps the place
        self._may_warn_of_replay = is_shuffled
        self._harmless_restarts = 1  # as after a look at the first batch

        # For Lightning.
        self.latest_is_untrained = False
        self._before_latest = place
        self._was_placed = False  # by a state or seek(), at any time
        self._adopted_state: object = None
        self._warned_of_epochs = False

    def _put(self, place: Place) -> None:
        self.place = self._before_latest = place

    def jump(self, place: Place, *, resuming: bool) -> None:
        self._put(place)
        self._resuming = resuming
        self._was_placed |= resuming
        self._harmless_restarts = 0 if resuming and place.position else 1
        self.sampler.epoch = None
        self.iteration = object()

    def set_epoch(self, feed: Feed, epoch: int) -> None:
        self.sampler.epoch = None
        if epoch != self.place.epoch:
            self.jump(Place(*feed.moved(self.place, epoch)), resuming=False)
        elif not self._resuming:
            self._harmless_restarts = 1

    def advance(self, step: Step, *, is_read_ahead: bool) -> None:
        self._resuming = False
        if step.place.epoch != self.place.epoch:
            self._harmless_restarts = 1
        self._before_latest, self.place = self.place, step.place
        self.latest_is_untrained = is_read_ahead and step.samples > 0

    def place_trained(self, loop: FitLoop | None) -> Place:
        return self._before_latest if loop and self.latest_is_untrained else self.place

    def adopts_state_of(self, loop: FitLoop) -> bool:
        """True once for each state that the loop has and will not load."""
        is_new = bool(loop.unloaded_state) and loop.unloaded_state is not self._adopted_state
        if is_new:
            self._adopted_state, self._was_placed = loop.unloaded_state, False
        return is_new

    def go_to_start(self, feed: Feed, loop: FitLoop | None) -> None:
        epoch, self.sampler.epoch = self.sampler.epoch, None
        if loop and self._was_placed and loop.runs_whole_epochs:
            self._put(self.place_trained(loop))
            self._check_count_of(loop)
            return
        if loop:
            epoch = loop.epoch
        elif epoch is None:
            epoch = self.place.epoch
            self._check_for_replay()
        self._resuming &= epoch == self.place.epoch
        if not self._resuming:
            self._put(Place(*feed.moved(self.place, epoch)))

    def _check_for_replay(self) -> None:
        """A DataLoader would shuffle anew, so people who cut epochs short do not expect this."""
        if self._resuming or self.place.position == 0:
            return
        self._harmless_restarts -= 1
        if self._harmless_restarts < 0 and self._may_warn_of_replay:
            self._may_warn_of_replay = False
            log.warning(_REPLAY, self.place.epoch, self.place.position)

    def _check_count_of(self, loop: FitLoop) -> None:
        if loop.limits_epochs and loop.epoch > self.place.epoch and not self._warned_of_epochs:
            self._warned_of_epochs = True
            log.warning(MISCOUNT, loop.epoch, self.place.epoch)
