from agentcompass_openai.chat import OpenAIChat, OpenAIChatParams

__all__ = ["OpenAIChat", "OpenAIChatParams"]
