from agentcompass_openai.chat import OpenAIChat, OpenAIChatParams
from agentcompass_openai.responses import OpenAIResponses, OpenAIResponsesParams

__all__ = ["OpenAIChat", "OpenAIChatParams", "OpenAIResponses", "OpenAIResponsesParams"]
