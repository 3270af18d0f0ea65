"""One training loop for both papers. It knows neither."""
