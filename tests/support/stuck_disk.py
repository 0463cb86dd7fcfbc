"""The switch of stuck_disk.c."""


class StuckDisk:
    def __init__(self, cause):
        self.cause = cause

    def __enter__(self):
        self.cause.touch()

    def __exit__(self, *error):
        self.cause.unlink()

    def holds_a_call(self):
        return self.cause.with_suffix(".sign").is_symlink()
