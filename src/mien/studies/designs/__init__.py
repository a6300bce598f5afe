"""Every study. A new one is a function here, with an entry in `STUDIES` and in `options.StudyName`."""

from mien.studies.designs import (
    axis,
    baselines,
    capping,
    combination,
    contexts,
    peeling,
    spaces,
    tasks,
    variants,
)
from mien.studies.designs.judges import judge
from mien.studies.findings import Study
from mien.studies.options import StudyName

STUDIES: dict[StudyName, Study] = {
    "curves": Study("How does presence follow strength?", variants.curves),
    "baselines": Study("Is the dial better than the alternatives?", baselines.baselines),
    "transfer": Study("Does a dial carry over to other kinds of prompt?", tasks.transfer),
    "mlp": Study("Does a non-linear probe find a better subspace?", variants.mlp),
    "ifeval": Study("Can one instruction be dialled while the others hold?", tasks.ifeval),
    "peeling": Study("What does each further direction of the subspace add?", peeling.peeling),
    "pooling": Study("Which tokens should stand for a prompt?", variants.pooling),
    "samples": Study("How many questions does a fit need?", variants.samples),
    "source": Study("Should a fit's questions be free of the trait?", variants.source),
    "geometry": Study("Do personas keep their places from layer to layer?", spaces.geometry),
    "independence": Study("Is the persona gone once its subspace is removed?", spaces.independence),
    "bias": Study("Does turning up fairness make the model guess less?", tasks.bias),
    "wording": Study("Does the persona's wording matter?", variants.wording),
    "judge": Study("Do the scorers agree with labelled replies?", judge),
    "rotation": Study("What does turning the persona at constant norm do?", variants.rotation),
    "combination": Study("How do several dials disturb each other?", combination.combination),
    "implied": Study("Does a dial move a persona that only earlier turns imply?", contexts.implied),
    "long": Study("Does a dial still work late in a long conversation?", contexts.long),
    "axis": Study("Is there one Assistant axis, across layers, SAEs and models?", axis.axis),
    "cap": Study("Does the cap reduce drift, and at what cost?", capping.cap),
}
