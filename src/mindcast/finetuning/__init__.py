"""Adapt a small local language model, after ProMind-LLM (Zheng et al., 2025, section 3.1)."""
