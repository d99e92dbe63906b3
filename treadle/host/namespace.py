"""What treadle wants of a Temporal namespace: search attributes, long memory, and to know its pace."""

from contextlib import suppress
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    RegisterNamespaceRequest,
    UpdateNamespaceRequest,
)
from temporalio.client import Client
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from treadle.activities.lookup import if_found

RETENTION = timedelta(days=3650)
SEARCH_ATTRIBUTES = {
    "TreadleState": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    "TreadleReason": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    "TreadleIteration": IndexedValueType.INDEXED_VALUE_TYPE_INT,
    "TreadleCostUsd": IndexedValueType.INDEXED_VALUE_TYPE_DOUBLE,
    "TreadleLabels": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
}
QUICK_PACE = {"treadle-pace": "quick"}
"""In a namespace's data, it says that heartbeats cost nothing there."""
_PROBE = "treadle/search-attributes"
_TIMEOUT = timedelta(seconds=10)


async def ensure_search_attributes(client: Client) -> bool:
    """Add those that the namespace lacks. False where the server will not have them."""
    operator = client.operator_service
    try:
        listed = await operator.list_search_attributes(
            ListSearchAttributesRequest(namespace=client.namespace), retry=True, timeout=_TIMEOUT
        )
        present = listed.custom_attributes
        if lacking := {name: kind for name, kind in SEARCH_ATTRIBUTES.items() if name not in present}:
            request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=lacking)
            await operator.add_search_attributes(request, retry=True, timeout=_TIMEOUT)
    except RPCError:
        return await _takes_search_attributes(client)
    return all(present.get(name, kind) == kind for name, kind in SEARCH_ATTRIBUTES.items())


async def _takes_search_attributes(client: Client) -> bool:
    """Temporal Cloud refuses the operator API. A list's filter would find the names, but not a wrong type,
    which would stall every run. A start checks both, even where its id is taken, as it is after the first.
    """
    key = SearchAttributeKey
    samples = TypedSearchAttributes(
        [
            SearchAttributePair(key.for_keyword("TreadleState"), "probe"),
            SearchAttributePair(key.for_keyword("TreadleReason"), "probe"),
            SearchAttributePair(key.for_int("TreadleIteration"), 0),
            SearchAttributePair(key.for_float("TreadleCostUsd"), 0.5),
            SearchAttributePair(key.for_keyword_list("TreadleLabels"), ["probe", "treadle"]),
        ]
    )
    try:
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                "TreadleProbe",
                id=_PROBE,
                task_queue=_PROBE,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                execution_timeout=timedelta(seconds=1),
                search_attributes=samples,
                rpc_timeout=_TIMEOUT,
            )
    except RPCError:
        return False
    return True


async def is_marked_quick(client: Client) -> bool:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    found = await client.workflow_service.describe_namespace(request, retry=True, timeout=_TIMEOUT)
    return dict(found.namespace_info.data).items() >= QUICK_PACE.items()


async def make_ours(client: Client) -> None:
    """Stop the namespace from forgetting a closed run after a day, and mark it for other homes' workers."""
    update = UpdateNamespaceRequest(namespace=client.namespace)
    update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
    update.update_info.data.update(QUICK_PACE)
    await client.workflow_service.update_namespace(update, retry=True, timeout=_TIMEOUT)


async def create_namespace(client: Client) -> None:
    request = RegisterNamespaceRequest(namespace=client.namespace, data=QUICK_PACE)
    request.workflow_execution_retention_period.FromTimedelta(RETENTION)
    try:
        await client.workflow_service.register_namespace(request, retry=True, timeout=_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.ALREADY_EXISTS:
            raise


async def namespace_exists(client: Client) -> bool:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    asked = client.workflow_service.describe_namespace(request, retry=True, timeout=_TIMEOUT)
    return await if_found(asked) is not None
