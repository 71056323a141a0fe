"""Alert rules, the alert store and the contact log. Nothing here imports a model."""
