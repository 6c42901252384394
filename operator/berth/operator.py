"""The module for `kopf run -m berth.operator --all-namespaces`. Importing it registers Berth's handlers.

kopf's command has none of Berth's flags, so the options come from the BERTH_* variables of `berth run`.
"""

from berth.cli.run import options_from_environment
from berth.service.handlers import register_handlers

register_handlers(options_from_environment)
