"""Weekly assessments by a language model, after ProMind-LLM (Zheng et al., 2025)."""
