"""Loaded by schemathesis, which otherwise can't send our binary media types."""

import schemathesis

from scellis.registry.protocol.run_messages import SAFETENSORS

schemathesis.serializer.alias(["application/zip", SAFETENSORS], "application/octet-stream")
