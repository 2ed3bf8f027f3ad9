"""The pictures on which the float and the quantized model differ most, for the report's page."""

from pathlib import Path

from npuflow.basics.text import short_path
from npuflow.calibration.images import cropped, read_picture
from npuflow.report import Comparison
from npuflow.runtime.draw import draw
from npuflow.scoring.comparison import Differing
from npuflow.scoring.scorer import Scorer
from npuflow.store.input_log import InputLog

PICTURES = "pictures"
_LONGEST_SIDE = 560


def draw_comparisons(scorer: Scorer, differing: list[Differing], folder: Path, inputs: InputLog) -> list[Comparison]:
    name = scorer.processing.description["name"]
    comparisons = []
    for number, item in enumerate(differing, 1):
        sample = scorer.samples.load(item.row)
        if not sample.path or not sample.framing:
            continue
        picture = read_picture(sample.path, next(iter(scorer.processing.formats.values())).bit_depth, inputs)
        picture = cropped(picture, sample.region)
        files = [f"{PICTURES}/{name}-{number}-{side}.jpg" for side in ("float", "fixed")]
        (folder / PICTURES).mkdir(exist_ok=True)
        for file, result in zip(files, (item.exact, item.quantized), strict=True):
            drawn = draw(picture, result.above(scorer.processing.threshold), scorer.processing, sample.framing)
            drawn.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            drawn.save(folder / file, quality=80)
        comparisons.append(Comparison(input=short_path(sample.path), float_picture=files[0], fixed_picture=files[1]))
    return comparisons
