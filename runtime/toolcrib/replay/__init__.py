"""Reading a log back: to show it, to check it, and to learn from its searches."""
