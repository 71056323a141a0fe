"""The models that need the `torch` extra.

`cit`, `paper_cit`, `lstm` and `schedule` can be imported without PyTorch. They import the other
modules lazily, when a model is fitted or run.
"""
