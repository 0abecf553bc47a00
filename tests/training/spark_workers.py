"""Trains XGBoost on local Spark, in two worker processes. test_warehouse_boosters.py runs this file.

XGBoost's workers listen on every address of their machine, so it is run where loopback is the only one.
"""

import fcntl
import os
import socket
import struct
import sys
from contextlib import ExitStack
from unittest.mock import patch

from xgboost.spark import core

from tests.harness.spark import Spark
from tests.registry.shop import new_registry
from tests.training.test_warehouse_boosters import MODELS, assert_as_in_memory

SET_INTERFACE_FLAGS, UP_AND_RUNNING = 0x8914, 0x41

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    fcntl.ioctl(socket.socket(), SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    with ExitStack() as cleanup:
        os.environ["PYSPARK_PYTHON"] = sys.executable
        spark = Spark(cleanup)
        tracker = cleanup.enter_context(patch.object(core, "_get_rabit_args", wraps=core._get_rabit_args))
        for expression, target in MODELS.items():
            if "XGB" in expression and target != "tier":
                assert_as_in_memory(registry := new_registry(spark), expression, target)
                assert tracker.call_args.args[1] == 2
                assert not any("insitu_batch =" in sql for sql in registry.connection.queries)
                print(f"Two workers trained {expression}", flush=True)
