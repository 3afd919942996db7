"""The yardstick: a Python gRPC server that answers every call with nothing."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


class Nothing(grpc.GenericRpcHandler):
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")

    def service(self, details):
        return self.handler


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4), [Nothing()])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    server.start()
    server.wait_for_termination()
