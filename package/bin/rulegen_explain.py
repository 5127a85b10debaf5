import rulegen_bootstrap  # noqa: F401
from splunklib.searchcommands import dispatch

from addon.splunk.explain_command import ExplainCommand

dispatch(ExplainCommand, module_name=__name__)
