"""Weekly use: fitting a model, forecasts as of a date, risk statuses and the check-on list."""
