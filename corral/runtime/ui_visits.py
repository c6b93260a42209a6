"""Notices when Temporal's UI opens a workflow's page. activities/check_page.py says what for."""

from __future__ import annotations

from typing import Any

from temporalio import worker, workflow

from corral.activities.check_page import page_opened

_DETAILS_QUERY = "__temporal_workflow_metadata"


class UiVisits(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Queries


class _Queries(worker.WorkflowInboundInterceptor):
    async def handle_query(self, input: worker.HandleQueryInput) -> Any:
        if input.query == _DETAILS_QUERY:
            page_opened(workflow.info().run_id)
        return await super().handle_query(input)
