"""The LLM teacher (Module A of Wang et al.), with the paper's protocol and a cheaper one."""

from mindcast.concepts.llm.teacher import LLMTeacher, ProtocolName

__all__ = ["LLMTeacher", "ProtocolName"]
