"""The seam for a caller's own ranking."""

from collections.abc import Callable, Sequence

from toolcrib_search.tool import Tool

Ranker = Callable[[str, Sequence[Tool]], Sequence[Tool]]
"""Takes a query and the tools it may find, and returns those that fit, best first.

The tools are all that are visible and pass the query's `server:` and `+word` filters, in the
order of their aliases. The first few returned are loaded, so return none when nothing fits.
`select:` and exact names are resolved without it. It is called from worker threads.
"""
