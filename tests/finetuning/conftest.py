from tests.llm.fixtures import llama_server, real_llm, scripted  # noqa: F401
