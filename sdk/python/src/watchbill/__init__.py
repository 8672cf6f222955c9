"""Guard, observe and supervise AI agents with a Watchbill server."""

from .agent import Agent
from .client import Client
from .commands import Command
from .delegates import FunctionAgent, HostedAgent, HttpTool
from .errors import ApiError, Denied, Stopped, UngatedTool, Unreachable, WatchbillError
from .permit import HeldCall, Permit
from .policies import (
    AgentApproval,
    IntentGuard,
    OutputFormatter,
    Playbook,
    Route,
    Routing,
    RunPolicy,
    Sequencing,
    Step,
    Triggers,
)
from .runs import Run, RunContext, Update
from .supervisor import Limits, Supervisor
from .tasks import Task

__all__ = [
    "Agent",
    "AgentApproval",
    "ApiError",
    "Client",
    "Command",
    "Denied",
    "FunctionAgent",
    "HeldCall",
    "HostedAgent",
    "HttpTool",
    "IntentGuard",
    "Limits",
    "OutputFormatter",
    "Permit",
    "Playbook",
    "Route",
    "Routing",
    "Run",
    "RunContext",
    "RunPolicy",
    "Sequencing",
    "Step",
    "Stopped",
    "Supervisor",
    "Task",
    "Triggers",
    "UngatedTool",
    "Unreachable",
    "Update",
    "WatchbillError",
]
