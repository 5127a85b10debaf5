import rulegen_bootstrap  # noqa: F401
from splunklib.searchcommands import dispatch

from addon.splunk.health_command import HealthCommand

dispatch(HealthCommand, module_name=__name__)
