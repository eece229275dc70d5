"""Saving and loading stages: Spark's `metadata/`, and beside it `booster/` in our own format."""

from typing import Any

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader, MLWriter

from sparkboost.cluster.storage import Storage
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.errors import InputError
from sparkboost.core.formats import native

VERSION = 1
_KEY = "sparkboost"
_BOOSTER = "booster/part-00000"


class StageWriter(MLWriter):
    def __init__(self, stage: Any, ensemble: Ensemble | None, extras: dict[str, Any]) -> None:
        super().__init__()
        self._stage, self._ensemble, self._extras = stage, ensemble, extras

    def save(self, path: str) -> None:
        """Unlike Spark's writers, this one keeps the old copy until the new one is whole."""
        storage = Storage(self.sparkSession)
        if storage.exists(path) and not self.shouldOverwrite:
            raise InputError(
                f"{path} already exists. To replace it, use write().overwrite().save(path)."
            )
        with storage.replacing(path) as unfinished:
            self.saveImpl(unfinished)

    def saveImpl(self, path: str) -> None:
        own = {"version": VERSION, "hasBooster": self._ensemble is not None, **self._extras}
        DefaultParamsWriter.saveMetadata(self._stage, path, self.sc, {_KEY: own})
        if self._ensemble is not None:
            text = native.dumps(self._ensemble) + "\n"
            Storage(self.sparkSession).write_bytes(f"{path}/{_BOOSTER}", text.encode())


class StageReader(MLReader[Any]):
    def __init__(self, stage_class: Any) -> None:
        super().__init__()
        self._class = stage_class

    def load(self, path: str) -> Any:
        metadata = DefaultParamsReader.loadMetadata(str(path), self.sc)
        expected = f"{self._class.__module__}.{self._class.__name__}"
        if metadata["class"] != expected:
            raise InputError(
                f"{path} holds a {metadata['class']}, not a {expected}. Load it as that."
            )
        own = metadata[_KEY]
        if own["version"] > VERSION:
            raise InputError(
                f"{path} has format version {own['version']}, and this sparkboost reads up to "
                f"{VERSION}. Upgrade sparkboost."
            )
        ensemble = None
        if own["hasBooster"]:
            ensemble = native.loads(Storage(self.sparkSession).read_bytes(f"{path}/{_BOOSTER}"))
        stage = self._class._restore(ensemble, own)
        stage._resetUid(metadata["uid"])
        return stage._set(**metadata["paramMap"])
