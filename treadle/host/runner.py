"""The sandbox in which workflows run."""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

# The workflows keep no state in modules, so importing them anew for each would only cost time.
RUNNER = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("treadle", "pydantic"))
