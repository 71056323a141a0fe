"""Bootstrap intervals, association tests, effect sizes, skill scores and power analysis."""
