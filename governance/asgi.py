"""What `modgate web` serves."""

import gc
import sys

from governance import wsgi  # first, since it sets Django up
from governance.web.gateway import Gateway

application = Gateway(wsgi.application)
# A busy thread hands the interpreter to the event loop after this long, and a poll needs it several times.
sys.setswitchinterval(0.0005)
# Thousands of waiting polls would otherwise be walked by the collector again and again as they are answered.
gc.set_threshold(50_000)
