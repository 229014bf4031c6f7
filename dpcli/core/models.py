"""The trust models: who adds the noise, and what is protected."""

from enum import StrEnum

from dpcli.core.errors import check_choice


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
    def is_central(self) -> bool:
        """The holder of the file adds the noise, once."""
        return self in (Model.ITEM_CDP, Model.USER_CDP)


def parse_model(name: str) -> Model:
    return Model(check_choice("--model", name, [model.value for model in Model]))
