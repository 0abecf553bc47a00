"""Trains XGBoost on a Spark cluster of two worker processes. test_warehouse_boosters.py runs this file.

XGBoost's workers listen on every address of their machine, so it is run where loopback is the only one.
"""

import fcntl
import os
import socket
import struct
from contextlib import ExitStack

import pyspark

from tests.harness.spark import Spark
from tests.registry.shop import new_registry
from tests.training.test_warehouse_boosters import MODELS, assert_as_in_memory

SET_INTERFACE_FLAGS, UP_AND_RUNNING = 0x8914, 0x41


class Cluster(Spark):
    settings = Spark.settings | {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    fcntl.ioctl(socket.socket(), SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    with ExitStack() as cleanup:
        os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13")
        cluster = Cluster(cleanup)
        for expression, target in MODELS.items():
            if "XGB" in expression and target != "tier":
                assert_as_in_memory(registry := new_registry(cluster), expression, target)
                assert not any("insitu_batch =" in sql for sql in registry.connection.queries)
                print(f"Trained {expression}", flush=True)
