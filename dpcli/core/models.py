"""The trust models, which say who adds the noise, and the methods."""

from enum import StrEnum

from dpcli.core.errors import check_choice

METHODS = ("auto", "direct", "adaptive", "two-stage", "vote")


class Model(StrEnum):
    NONE = "none"
    ITEM_LDP = "item-ldp"
    USER_LDP = "user-ldp"
    ITEM_CDP = "item-cdp"
    USER_CDP = "user-cdp"
    FEDERATED = "federated"

    @property
    def is_local(self) -> bool:
        """Every protected unit adds its own noise."""
        return self in (Model.ITEM_LDP, Model.USER_LDP)

    @property
    def is_trusted(self) -> bool:
        """Whoever adds the noise holds many units: the file's holder, or a site."""
        return self.is_central or self == Model.FEDERATED

    @property
    def is_central(self) -> bool:
        """The holder of the file adds the noise, once."""
        return self in (Model.ITEM_CDP, Model.USER_CDP)


def parse_model(name: str) -> Model:
    return Model(check_choice("--model", name, [model.value for model in Model]))
