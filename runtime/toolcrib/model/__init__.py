"""The `Model` port, through the `anthropic` SDK's clients. Importing this does not import them."""
