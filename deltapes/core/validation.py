"""How active learning ended, which a model keeps, and its results repeat if they are doubtful."""

from dataclasses import dataclass
from typing import ClassVar

from deltapes import units
from deltapes.molecule.reaction import Reaction
from deltapes.report import number
from deltapes.storable import Storable


@dataclass(frozen=True)
class Validation(Storable):
    """The RMSE that active learning measured on frames that it never fitted, and its target, eV.

    Attributes
    ----------
    met : whether the frames that ended the run, which are others than those of ``rmse``, met it
    missed_part : a part of the model that missed the target, such as a complex's monomer
    """

    labels: int
    frames: int
    rmse: float
    target: float
    met: bool = False
    missed_part: str = ""

    level_error: ClassVar[None] = None

    @property
    def reached(self) -> bool:
        """Whether the model meets its target."""
        return (self.met or self.rmse <= self.target) and not self.missed_part

    @property
    def caveat(self) -> str:
        """What the model's results must say: nothing if it met its target."""
        if self.reached:
            return ""
        miss = f"missed its target of {number(self.target / units.WAVENUMBER)} cm⁻¹"
        if self.missed_part:
            miss = f"the model's {self.missed_part} {miss}"
        else:
            miss = f"the model {miss}, with an RMSE of {number(self.rmse / units.WAVENUMBER)}"
        return f"Doubtful: {miss}. Learn it further, with a larger budget."

    def __str__(self) -> str:
        outcome = "it stopped where its validation frames met" if self.met else "above"
        return (
            f"{self.labels:,} labels, RMSE {number(self.rmse / units.WAVENUMBER)} cm⁻¹ on "
            f"{self.frames:,} other frames: {'within' if self.rmse <= self.target else outcome} "
            f"the target of {number(self.target / units.WAVENUMBER)}"
        ) + (f". Its {self.missed_part} missed the target" if self.missed_part else "")


@dataclass(frozen=True)
class Certainty(Storable):
    """The widest error bar of the answers that a model was learned for, and its target, eV.

    Attributes
    ----------
    answer : what has that error bar, such as "fundamental"
    level, missed_level : the level that the model stands for, and any higher one that was asked for
    level_error : by how much that level typically misses a measured fundamental, if that is known
    doubt : why the level may fail for this molecule
    reaction : the reaction whose rate it was learned for, if any
    """

    labels: int
    answer: str
    error: float
    target: float
    level: str
    missed_level: str = ""
    level_error: float | None = None
    doubt: str = ""
    reaction: Reaction | None = None

    @property
    def reached(self) -> bool:
        """Whether the model meets its target, at the level that was asked for."""
        return self.error <= self.target and not self.missed_level

    @property
    def caveat(self) -> str:
        """What the model's results must say: nothing if it met its target, at a sound level."""
        causes = [self.doubt] if self.doubt else []
        if self.missed_level:
            causes.append(f"the model is of {self.level} alone. Learn it further, with more time")
        elif not self.reached:
            causes.append(f"the model has {self}. Learn it further, with more time or labels")
        return f"Doubtful: {'; '.join(causes)}." if causes else ""

    def __str__(self) -> str:
        text = f"{self.labels:,} labels"
        if self.missed_level:
            return f"{text}, up to {self.level}"
        error, target = (number(size / units.WAVENUMBER) for size in (self.error, self.target))
        outcome = "within" if self.reached else "above"
        text += f", ± {error} cm⁻¹ on the least certain {self.answer}"
        return f"{text}: {outcome} the target of {target}"
