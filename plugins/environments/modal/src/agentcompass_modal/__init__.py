from agentcompass_modal.params import ModalParams
from agentcompass_modal.provider import Modal

__all__ = ["Modal", "ModalParams"]
