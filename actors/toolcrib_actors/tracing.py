"""OpenTelemetry spans. They hold names and counts, never content, and do nothing without an SDK."""

from contextlib import AbstractContextManager

from opentelemetry import trace

_tracer = trace.get_tracer("toolcrib")


def span(operation: str, target: str, session_id: str) -> AbstractContextManager[trace.Span]:
    # An exception's text can quote a prompt or a result.
    return _tracer.start_as_current_span(
        f"{operation} {target}",
        attributes={"gen_ai.operation.name": operation, "gen_ai.conversation.id": session_id},
        record_exception=False,
        set_status_on_exception=False,
    )
