"""The parameterised notebooks that papermill runs."""
