"""Makes 2,000 SYCL queues. With `keyed`, dpctl's order manager keeps each one. Usage: dpctl_queues.py plain|keyed"""

import importlib
import sys

dpctl = importlib.import_module("dpctl")
manager = importlib.import_module("dpctl.utils").SequentialOrderManager
for _ in range(2000):
    queue = dpctl.SyclQueue()
    if sys.argv[1] == "keyed":
        manager[queue]
