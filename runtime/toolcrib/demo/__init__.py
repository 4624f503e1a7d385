"""`toolcrib demo`: the whole cycle, with no key and no network."""
