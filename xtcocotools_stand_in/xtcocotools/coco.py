"""The index of a COCO file."""

import json
from pathlib import Path
from typing import Any

from pycocotools import coco


def _listed(ids: Any) -> Any:
    """pycocotools would take a text id for a list of letters."""
    return [ids] if isinstance(ids, str) else ids


class COCO(coco.COCO):
    """As in pycocotools, but ids may be text, `iscrowd` may be absent, and results may be empty."""

    def createIndex(self) -> None:
        for annotation in self.dataset.get("annotations", ()):
            annotation.setdefault("iscrowd", False)
        super().createIndex()

    def getAnnIds(self, imgIds: Any = (), catIds: Any = (), *args: Any, **kwargs: Any) -> list:
        return super().getAnnIds(_listed(imgIds), _listed(catIds), *args, **kwargs)

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list:
        return super().getImgIds(_listed(imgIds), _listed(catIds))

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list:
        return super().getCatIds(_listed(catNms), _listed(supNms), _listed(catIds))

    def loadAnns(self, ids: Any = ()) -> list:
        return super().loadAnns(_listed(ids))

    def loadImgs(self, ids: Any = ()) -> list:
        return super().loadImgs(_listed(ids))

    def loadCats(self, ids: Any = ()) -> list:
        return super().loadCats(_listed(ids))

    def loadRes(self, resFile: Any) -> COCO:
        """The index of a model's results, given as a file's name or as a list."""
        results = json.loads(Path(resFile).read_bytes()) if isinstance(resFile, str) else resFile
        found = super().loadRes(results).dataset if len(results) else {}
        return indexed(dict(images=self.dataset["images"], annotations=[]) | found)


def indexed(dataset: dict[str, Any]) -> COCO:
    """The index of a COCO file's contents."""
    index = COCO()
    index.dataset = dataset
    index.createIndex()
    return index
