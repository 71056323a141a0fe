"""Render results as charts and pages. A page is one file that makes no network request."""
