"""Stream WebDataset, Parquet and JSON Lines into training, in one order on any number of ranks."""

from shardfeed._image.settings import Image
from shardfeed._loader.loader import Loader
from shardfeed._native import VERSION as _VERSION
from shardfeed._native import Error
from shardfeed._sources.buckets import Buckets
from shardfeed._sources.curriculum import Curriculum
from shardfeed._sources.dataset import Dataset
from shardfeed._sources.mix import Mix
from shardfeed._sources.write import write
from shardfeed._tokens.settings import Tokens

__all__ = ["Buckets", "Curriculum", "Dataset", "Error", "Image", "Loader", "Mix", "Tokens", "write"]
__version__ = _VERSION
